"""Long work that the page has asked for, done one piece at a time while the page shows its progress."""

import itertools
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from federation.node.console.failures import explained
from federation.node.console.uploads import discard
from federation.progress import Progress

_KEPT = 20


class _Stopped(BaseException):
    """Not an Exception, so that no handler for one bad file swallows it."""


@dataclass
class Job:
    id: int
    title: str
    task: str
    #: Names the template that shows the result.
    kind: str
    work: Callable[[Progress], Any]
    #: Deleted when the job is over.
    upload: Path | None
    state: Literal["waiting", "working", "done", "failed", "stopped"] = "waiting"
    activity: str = ""
    done: int = 0
    total: int = 0
    result: Any = None
    problem: str = ""
    should_stop: bool = False

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "working")

    def run(self) -> None:
        self.state = "working"
        try:
            try:
                self._report("Starting", 0, 0)
                self.result = self.work(self._report)
            finally:
                if self.upload:
                    discard(self.upload)
            self.state = "done"
        except _Stopped:
            self.state = "stopped"
        except Exception as error:
            self.problem, self.state = explained(error), "failed"

    def _report(self, activity: str, done: int, total: int) -> None:
        if self.should_stop:
            raise _Stopped
        self.activity, self.done, self.total = activity, done, total


class Jobs:
    def __init__(self) -> None:
        #: Newest first.
        self.recent: list[Job] = []
        self._numbers = itertools.count(1)
        self._waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._lock = threading.Lock()
        threading.Thread(target=self._work, name="console-jobs", daemon=True).start()

    def start(
        self,
        title: str,
        task: str,
        kind: str,
        work: Callable[[Progress], Any],
        upload: Path | None = None,
    ) -> Job:
        with self._lock:
            job = Job(next(self._numbers), title, task, kind, work, upload)
            self.recent = [
                job,
                *(old for age, old in enumerate(self.recent) if age < _KEPT or not old.is_over),
            ]
        self._waiting.put(job)
        return job

    def find(self, number: int) -> Job | None:
        return next((job for job in self.recent if job.id == number), None)

    def _work(self) -> None:
        while True:
            self._waiting.get().run()
