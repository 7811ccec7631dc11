"""This machine's copies of what never changes. Several processes may share them."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from federation.home import PARTIAL, remove

#: A copy that was asked for this recently may be about to be opened. Once open, it survives its removal.
IN_USE_SECONDS = 30


def cached_copy(folder: Path, name: str, fetch: Callable[[Path], None], most_bytes: int) -> Path:
    copy = folder / name
    with suppress(FileNotFoundError):
        os.utime(copy)
        return copy
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not copy.exists():
            for interrupted in folder.glob(f"{PARTIAL}*"):
                remove(interrupted)
            with tempfile.TemporaryDirectory(dir=folder, prefix=PARTIAL) as staging:
                fetch(fetched := Path(staging, name))
                fetched.rename(copy)
            _trim(folder, most_bytes)
    return copy


def _trim(folder: Path, most_bytes: int) -> None:
    held = 0
    for copy in sorted(folder.glob("[!.]*"), key=os.path.getmtime, reverse=True):
        held += sum(file.stat().st_size for file in (copy.iterdir() if copy.is_dir() else [copy]))
        if held > most_bytes and time.time() - copy.stat().st_mtime > IN_USE_SECONDS:
            # Renamed first, so that a crash leaves no half of a folder under its own name.
            remove(copy.rename(folder / f"{PARTIAL}{copy.name}"))
