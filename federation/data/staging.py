"""Folders that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from federation.errors import ConferraError


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder`, which must be new or empty, if the block succeeds."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise ConferraError(f"The folder {folder} is not empty. Remove it or choose another.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".staging-", dir=folder.parent) as scratch:
            staging = Path(scratch) / "folder"
            staging.mkdir()
            yield staging
            if folder.exists():
                folder.rmdir()
            staging.rename(folder)
    except OSError as error:
        raise ConferraError(f"The folder {folder} could not be written: {error.strerror}.") from error
