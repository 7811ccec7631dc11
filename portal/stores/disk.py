"""Files in the portal's home, on this machine's disk or on one that several machines mount."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO

from federation.home import remove, replacing, write_whole
from portal.stores.base import Store


class Disk(Store):
    def writing(self, path: Path) -> AbstractContextManager[IO[bytes]]:
        return replacing(path)

    def write(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, data)

    def add_folder(self, written: Path, folder: Path, last: str) -> None:
        try:
            written.rename(folder)
        except OSError:
            if not (folder / last).exists():
                raise

    def open(self, path: Path) -> tuple[IO[bytes], int]:
        file = path.open("rb")
        return file, os.fstat(file.fileno()).st_size

    def local(self, path: Path) -> AbstractContextManager[Path]:
        return nullcontext(path)

    def cached(self, path: Path) -> Path:
        return path

    def exists(self, path: Path) -> bool:
        return path.is_file()

    def children(self, folder: Path) -> list[Path]:
        try:
            return list(folder.iterdir())
        except FileNotFoundError:
            return []

    def older_than(self, folder: Path, seconds: float) -> Iterator[Path]:
        for path in self.children(folder):
            # An upload that is under way renames and removes its own files.
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > seconds:
                    yield path

    def remove(self, path: Path) -> None:
        remove(path)

    def unlink(self, path: Path) -> None:
        path.unlink(missing_ok=True)
