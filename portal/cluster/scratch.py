"""A home that several processes may share, so that none can take it for its own and clear it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from federation.home import PARTIAL, home, remove

#: No file takes this long to write.
_ABANDONED_AFTER_SECONDS = 3600
_OWNER = "owner"


@contextmanager
def own_incoming() -> Iterator[None]:
    """Gives this process a folder for uploads in flight, and removes those of dead processes."""
    incoming = home("portal", "incoming")
    with FileLock(settings.PORTAL_HOME / "starting"):
        for path in incoming.iterdir():
            with suppress(Timeout):
                if path.is_dir():
                    with FileLock(path / _OWNER, blocking=False):
                        pass
                remove(path)
        own = Path(tempfile.mkdtemp(dir=incoming))
        (lock := FileLock(own / _OWNER)).acquire()
    settings.FILE_UPLOAD_TEMP_DIR = str(own)
    try:
        yield
    finally:
        remove(own)
        lock.release()


def remove_abandoned() -> bool:
    """What a process was writing when it died."""
    for partial in list(settings.PORTAL_HOME.rglob(f"{PARTIAL}*")):
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                remove(partial)
    return False
