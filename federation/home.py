"""Where Conferra keeps its state, and how it writes there."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from federation.errors import ConferraError

#: Begins the name of a file or folder that is still being written.
PARTIAL = ".partial-"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota, or no room for its log's index, as an I/O error.
_SQLITE_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_POSTGRESQL_NO_ROOM = "53100"


def home(*parts: str) -> Path:
    """A folder under $CONFERRA_HOME that only its owner can open, created if need be."""
    folder = Path(os.environ.get("CONFERRA_HOME") or user_data_path("conferra")).expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for part in parts:
        folder /= part
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def sole_use(folder: Path, program: str) -> Iterator[None]:
    """Hold a program's folder, and clear away what its last process was writing when it died."""
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ConferraError(f"A {program} is already running from {home()}. Stop it first.") from None
    try:
        for partial in [*home().glob(f"{PARTIAL}*"), *folder.rglob(f"{PARTIAL}*")]:
            remove(partial)
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file of mode 600 that appears whole or not at all.

    One that no later process will read need not be `durable`, which is to outlast a power cut.
    """
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=PARTIAL, delete=False) as file:
        try:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            file.close()
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def remove(path: Path) -> None:
    """A file or a folder, which may be gone already."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def is_disk_full(error: BaseException | None) -> bool:
    return error is not None and (
        getattr(error, "errno", None) in _NO_ROOM
        or getattr(error, "sqlite_errorcode", None) in _SQLITE_NO_ROOM
        or getattr(error, "sqlstate", None) == _POSTGRESQL_NO_ROOM
        or is_disk_full(error.__cause__)
    )
