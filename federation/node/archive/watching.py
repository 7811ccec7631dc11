"""Keeps the archive in step with each task's watched folder.

It looks rather than listens, since a network share sends no events.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from federation.errors import ConferraError
from federation.node.archive.folders import sync
from federation.node.archive.store import open_archive
from federation.node.archive.tasks import known_task
from federation.node.archive.withdrawal import clear_traces
from federation.node.state import NodeState

logger = logging.getLogger(__name__)

#: Seconds between looks. Folders that are slow to list are looked at less often.
LEAST_PAUSE, LONGEST_PAUSE, PAUSE_FACTOR = 2.0, 60.0, 20
#: A file that changed more recently may still be growing.
QUIET_SECONDS = 2.0


class _StoppedError(Exception):
    pass


@contextmanager
def watching_folders() -> Iterator[None]:
    stop = threading.Event()
    watcher = threading.Thread(target=_watch, args=[stop], name="folders", daemon=True)
    open_archive()
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        # A share that hangs must not keep the node from stopping.
        watcher.join(5)


def _watch(stop: threading.Event) -> None:
    def progress(activity: str, done: int, total: int) -> None:
        if stop.is_set():
            raise _StoppedError

    archive, pause = open_archive(), 0.0
    troubled: set[str] = set()
    with suppress(ConferraError):
        clear_traces(archive)
    while not stop.wait(pause):
        began, state = time.monotonic(), None
        with suppress(ConferraError):
            state = NodeState.stored()
        for name, folder in {task: state.folders.get(task) for task in state.tasks}.items() if state else ():
            try:
                sync(archive, known_task(archive, name, progress), folder, progress, QUIET_SECONDS)
                troubled.discard(name)
            except _StoppedError:
                return
            except Exception as error:
                if name not in troubled:
                    troubled.add(name)
                    _warn(name, error)
        pause = max(min(PAUSE_FACTOR * (time.monotonic() - began), LONGEST_PAUSE), LEAST_PAUSE)


def _warn(task: str, error: Exception) -> None:
    """The error's own words may quote a file's name or a table's cell."""
    cause = "`conferra-node status` says why" if isinstance(error, ConferraError) else type(error).__name__
    logger.warning("The folder of %s cannot be read for now: %s.", task, cause)
