"""Background work. The database is the queue, so a restart loses nothing and a wake-up is only a hint."""

import logging
import threading
from collections.abc import Callable
from importlib import import_module

from django.conf import settings
from django.db import close_old_connections, transaction

from portal.outages import outages

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1

WORKERS: dict[str, "Worker"] = {}


class Worker:
    """Calls `job` for as long as it returns True, then again when woken or after `idle_seconds`.

    A process never runs a job twice at once. Several processes do, so a job takes `portal.locks`.
    One that tends a process's own memory or files runs `everywhere`: in web processes too.
    """

    def __init__(self, job: Callable[[], bool], idle_seconds: float, *, everywhere: bool = False) -> None:
        self.name, self.everywhere = job.__name__, everywhere
        self._job = job
        self._idle_seconds = idle_seconds
        self._woken, self._running = threading.Event(), threading.Lock()
        self.thread = threading.Thread(target=self._work, name=self.name, daemon=True)
        WORKERS[self.name] = self

    def wake(self) -> None:
        transaction.on_commit(self._wake_a_worker_process if settings.CLUSTER else self._woken.set)

    def work_off(self) -> float:
        """Do all that there is to do. Returns the seconds after which to look again."""
        if not self._running.acquire(blocking=False):
            self._woken.set()
            return self._idle_seconds
        try:
            while self._job():
                pass
        except Exception as error:
            if outages.note_if_disk_full(error) or outages.note_if_service_is_away(error):
                return RETRY_SECONDS
            logger.exception("The job %s failed and will be tried again.", self.name)
            close_old_connections()
        finally:
            if settings.CLUSTER:
                # Gives the connection back to the pool.
                close_old_connections()
            self._running.release()
        return self._idle_seconds

    def _wake_a_worker_process(self) -> None:
        from portal.cluster.tasks import courier

        courier.send(self.name)

    def _work(self) -> None:
        while True:
            # Waits for a Celery task that is at the job, which may already have passed what is new.
            with self._running:
                self._woken.clear()
            self._woken.wait(self.work_off())


def start_workers(*, all_jobs: bool) -> None:
    """They end with the process. Each keeps its own time, so no process is the scheduler."""
    # The routes import every module that defines a job.
    import_module(settings.ROOT_URLCONF)
    for worker in WORKERS.values():
        if all_jobs or worker.everywhere:
            worker.thread.start()


def workers_alive() -> bool:
    """On many machines this asks Redis, and raises if Redis does not answer."""
    if settings.CLUSTER:
        from portal.cluster.presence import has_worker

        return has_worker()
    return all(worker.thread.is_alive() for worker in WORKERS.values())
