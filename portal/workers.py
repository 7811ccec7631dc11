"""Background work. The database is the queue, so a restart loses nothing and a wake-up is only a hint."""

import logging
import threading
from collections.abc import Callable

from django.db import close_old_connections, transaction

from portal.outages import outages

logger = logging.getLogger(__name__)

FULL_DISK_RETRY_SECONDS = 1

_workers: list["Worker"] = []


class Worker:
    """Calls `job` for as long as it returns True, then again when woken or after `idle_seconds`."""

    def __init__(self, job: Callable[[], bool], idle_seconds: float) -> None:
        self._job = job
        self._idle_seconds = idle_seconds
        self._woken = threading.Event()
        _workers.append(self)

    def wake(self) -> None:
        transaction.on_commit(self._woken.set)

    def _work(self) -> None:
        while True:
            self._woken.clear()
            try:
                if not self._job():
                    self._woken.wait(self._idle_seconds)
                continue
            except Exception as error:
                if not (disk_full := outages.note_if_disk_full(error)):
                    logger.exception("The job %s failed and will be tried again.", self._job.__name__)
                close_old_connections()
            self._woken.wait(FULL_DISK_RETRY_SECONDS if disk_full else self._idle_seconds)


def start_workers() -> None:
    """Start every worker that has been defined. They end with the process."""
    outages.note_start()
    for worker in _workers:
        threading.Thread(target=worker._work, name=worker._job.__name__, daemon=True).start()
