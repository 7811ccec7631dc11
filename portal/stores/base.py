"""What every store does. A file is named by the path that it has in the home of a portal on one machine."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from federation.messages import Tensors


class StoreUnavailableError(OSError):
    """Nothing is lost, and the same call may work later. Not a ConferraError, which would fail a run."""

    def __init__(self, cause: str) -> None:
        super().__init__(errno.EIO, f"The portal's file store is unavailable ({cause}).")


class Store(ABC):
    """Reading a file that is absent raises FileNotFoundError."""

    @abstractmethod
    def writing(self, path: Path) -> AbstractContextManager[IO[bytes]]:
        """Appears whole or not at all. Once flushed, it can be read at its `name` inside the block.

        On a disk the folder must exist, so that a late writer cannot bring a removed one back.
        """

    @abstractmethod
    def write(self, path: Path, data: bytes) -> None:
        """Appears whole or not at all, and makes its folder."""

    @abstractmethod
    def add_folder(self, written: Path, folder: Path, last: str) -> None:
        """Takes over a local folder of files, unless `folder` is whole already. `last` appears last."""

    @abstractmethod
    def open(self, path: Path) -> tuple[IO[bytes], int]:
        """A stream to read once, and its size."""

    @abstractmethod
    def local(self, path: Path) -> AbstractContextManager[Path]:
        """Where this process can open or map the file. No copy outlives the block, even after a crash."""

    @abstractmethod
    def cached(self, path: Path) -> Path:
        """Where this machine keeps a file or folder that never changes and is not about a patient."""

    @abstractmethod
    def exists(self, path: Path) -> bool:
        """Of a file."""

    @abstractmethod
    def children(self, folder: Path) -> list[Path]:
        """Its files and folders; none if it is absent."""

    @abstractmethod
    def older_than(self, folder: Path, seconds: float) -> Iterator[Path]:
        """Its files that were written longer ago, by the store's own clock."""

    @abstractmethod
    def remove(self, path: Path) -> None:
        """A file or a folder, which may be gone already."""

    @abstractmethod
    def unlink(self, path: Path) -> None:
        """A file, which may be gone already."""

    def keeps_deleted_files(self) -> bool | None:
        """None if it does not say."""
        return False

    def probe(self) -> None:
        """Raises StoreUnavailableError if it does not answer, or refuses the portal's keys."""
        self.exists(settings.PORTAL_HOME / "probe")

    def read(self, path: Path) -> bytes:
        stream, _ = self.open(path)
        with stream:
            return stream.read()

    def tensors(self, path: Path) -> "Tensors":
        """Mapped into memory."""
        from federation.messages import read_tensors

        with self.local(path) as file:
            return read_tensors(file)
