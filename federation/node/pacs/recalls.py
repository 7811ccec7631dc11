"""An answer may wait days for the PACS. Its verdict must not outlast the model that gave it."""

import time
from dataclasses import replace
from pathlib import Path

from federation.models.opinion import Status
from federation.node.client import Hub, HubUnreachableError, ShutOutError, WorkRefusedError
from federation.node.pacs import journal
from federation.node.pacs.judging import no_verdict
from federation.node.pacs.live import ASK_SECONDS, TRUSTED_HOURS
from federation.node.pacs.spool import REPORT_FILE, Question, Spool
from federation.node.state import NodeState
from federation.reports.dicom_study import study_in_header

RECALLED = (
    "No opinion: while the answer waited for the PACS, its model was replaced, withdrawn or no longer "
    "confirmed by the hub. Send the image again."
)


class Recalls:
    def __init__(self, spool: Spool) -> None:
        self._spool, self._hub = spool, Hub(NodeState.load())
        #: By task: when to ask again, and the live version. It is empty if none is, and None if unknown.
        self._heard: dict[str, tuple[float, str | None]] = {}

    def is_recalled(self, folder: Path, age: float) -> bool:
        """If so, a notice takes the place of its report, unless the PACS has that already."""
        question = Question.of(folder)
        if age < ASK_SECONDS or not question.version:
            return False
        live = self._live_version(question.task)
        if live == question.version or (live is None and age < TRUSTED_HOURS * 3600):
            return False
        key = self._spool.key("recall", folder.name)
        if (folder / REPORT_FILE).exists() and not self._spool.is_unsent(key):
            self._post_notice(key, question, folder / REPORT_FILE)
        return True

    def _live_version(self, task: str) -> str | None:
        ask_at, version = self._heard.get(task, (0, None))
        if time.monotonic() >= ask_at:
            try:
                version = self._hub.live_version(task)
            except HubUnreachableError:
                version = None
            except (WorkRefusedError, ShutOutError):
                version = ""
            self._heard[task] = time.monotonic() + ASK_SECONDS, version
        return version

    def _post_notice(self, key: str, question: Question, unsent: Path) -> None:
        from federation.reports.dicom import report_in

        # The image is gone, but the answer has its patient and study.
        study = replace(study_in_header(unsent.read_bytes()), source=None)
        notice = report_in(study, no_verdict(key, question.task, Status.DECLINED, RECALLED))
        journal.add_answer(key, question.title, question.task, 0, "", "Recalled")
        self._spool.post(key, question.model_copy(update={"version": ""}), {REPORT_FILE: notice})
