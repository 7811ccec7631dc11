"""Background work. The database is the queue, so a restart loses nothing and a wake-up is only a hint."""

import logging
import threading
from collections.abc import Callable

from django.db import close_old_connections, transaction

logger = logging.getLogger(__name__)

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
                busy = self._job()
            except Exception:
                logger.exception("The job %s failed and will be tried again.", self._job.__name__)
                close_old_connections()
                busy = False
            if not busy:
                self._woken.wait(self._idle_seconds)


def start_workers() -> None:
    """Start every worker that has been defined. They end with the process."""
    for worker in _workers:
        threading.Thread(target=worker._work, name=worker._job.__name__, daemon=True).start()
