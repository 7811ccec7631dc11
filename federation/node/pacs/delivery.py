"""Getting answers to the PACS, however long it is away."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from pydicom import dcmread

from federation.errors import ConferraError
from federation.node.pacs import journal, sending
from federation.node.pacs.journal import Delivery
from federation.node.pacs.spool import Question, Spool, discard, objects_in

logger = logging.getLogger(__name__)

#: An answer names its patient, so it is not kept for ever.
GIVE_UP_DAYS = 7
LONGEST_RETRY_SECONDS = 60


class Courier:
    def __init__(self, spool: Spool, is_recalled: Callable[[Path, float], bool]) -> None:
        self._spool, self._is_recalled = spool, is_recalled
        self._retry_at: dict[str, float] = {}
        self._trouble = ""

    def deliver(self) -> None:
        outage = ""
        for folder, age in self._spool.unsent():
            key = folder.name
            if time.monotonic() < self._retry_at.get(key, 0):
                continue
            if self._is_recalled(folder, age):
                self._close(folder, "Its model no longer stands.")
                continue
            try:
                problem = outage or self._send(folder)
            except ConferraError as error:
                problem = outage = str(error)
            if problem and problem != self._trouble:
                logger.warning("%s The answer is kept, and sent again.", problem)
            self._trouble = problem
            if problem and age < GIVE_UP_DAYS * 86400:
                journal.set_delivery(key, Delivery.WAITING, problem)
                self._retry_at[key] = time.monotonic() + min(max(age / 4, 1), LONGEST_RETRY_SECONDS)
            else:
                self._close(folder, problem)

    def _close(self, folder: Path, problem: str) -> None:
        journal.set_delivery(folder.name, Delivery.GIVEN_UP if problem else Delivery.SENT, problem)
        self._retry_at.pop(folder.name, None)
        discard(folder)

    def _send(self, folder: Path) -> str:
        """Why something is left. A PACS that takes no reports still gets the overlay."""
        problem = ""
        for file in objects_in(folder):
            try:
                # Sent twice after a kill, it has the same UID, so the PACS keeps one.
                sending.store(Question.of(folder).title, dcmread(file))
                file.unlink()
            except sending.NotStoredError as error:
                problem = str(error)
        return problem
