"""From the series that have arrived to answers that are ready to send."""

import logging
from collections.abc import Collection
from pathlib import Path

from federation.home import is_disk_full, remove
from federation.models.inference import Model
from federation.models.opinion import Status
from federation.node.client import Hub
from federation.node.pacs import journal
from federation.node.pacs.judging import no_verdict, report_on
from federation.node.pacs.live import LiveModel, held_models
from federation.node.pacs.quiet import without_its_words
from federation.node.pacs.spool import OVERLAY_FILE, REPORT_FILE, Question, Spool, discard, objects_in
from federation.node.state import NodeState
from federation.reports import wording
from federation.reports.dicom_study import study_in_header
from federation.reports.report import Report

logger = logging.getLogger(__name__)

#: Up to this many radiographs or photographs of a series get a report each. More get one ranking.
MOST_REPORTS = 8
#: A series that takes the process down with it is not read for ever.
MOST_TRIES = 3
NO_MODEL = "No opinion: this hospital's node has no model to use. {} Send the image again when it has."
FAILED = "No opinion: the model failed on this image. The node's log has the cause."


class Answerer:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._models: dict[str, LiveModel] = {}

    def follow(self, tasks: Collection[str]) -> None:
        """Hold the live models of these tasks, and no others."""
        self._models = {task: self._live(task) for task in tasks}
        for folder in held_models():
            if folder.name not in tasks:
                remove(folder)
        for live in self._models.values():
            live.follow()

    def answer(self, folder: Path) -> None:
        question, files = Question.of(folder), objects_in(folder)
        model = self._live(question.task).for_an_answer()
        tries = len(list(folder.glob("try-*")))
        if tries > MOST_TRIES:
            # Not even a report that says so could be made, and the series behind this one are waiting.
            journal.add_answer(folder.name, question.title, question.task, len(files), "", "Failed")
            journal.set_delivery(folder.name, journal.Delivery.GIVEN_UP, "No report could be made.")
            discard(folder)
            return
        (this_try := folder / f"try-{tries}").touch()
        is_each_alone = question.comes_alone and len(files) <= MOST_REPORTS
        try:
            for group in [[file] for file in files] if is_each_alone else [files]:
                self._answer(question, group, model, is_hopeless=tries >= MOST_TRIES)
        except Exception as error:
            if is_disk_full(error):
                this_try.unlink()
            raise
        discard(folder)

    def _live(self, task: str) -> LiveModel:
        return self._models.get(task) or LiveModel(Hub(NodeState.load()), task)

    def _answer(self, question: Question, files: list[Path], model: Model | str, is_hopeless: bool) -> None:
        version = "" if isinstance(model, str) else model.version
        key = self._spool.key(version, [file.name for file in files])
        # A PACS that forwards every changed study sends the image again once our report has joined it.
        if self._spool.is_unsent(key) or journal.was_sent(key):
            journal.note("Last repeat", "Images came again that this model had answered. Nothing was sent.")
            return
        report, objects, outcome = None, {}, "Failed"
        if isinstance(model, str):
            report, outcome = (
                no_verdict(key, question.task, Status.DECLINED, NO_MODEL.format(model)),
                "No model",
            )
        elif not is_hopeless:
            try:
                report, shown = report_on(key, files, model)
                objects, outcome = _objects(report, shown), wording.standing(report)
            except Exception as error:
                if is_disk_full(error):
                    raise
                logger.error("An answer to the PACS failed. %s", without_its_words(error))
                report = None
        report = report or no_verdict(key, question.task, Status.DECLINED, FAILED, version)
        # First, since the answer may be delivered the moment that it is posted.
        journal.add_answer(key, question.title, question.task, len(files), version, outcome)
        answered = question.model_copy(update={"version": version})
        self._spool.post(key, answered, objects or _objects(report, files[0]))


def _objects(report: Report, shown: Path) -> dict[str, bytes]:
    """By file name. Where the model scored nothing, there is no picture."""
    # highdicom is slow to import, and most nodes never answer a PACS.
    from federation.reports.dicom import capture_in, report_in

    study = study_in_header(shown.read_bytes())
    objects = {REPORT_FILE: report_in(study, report)}
    if report.probabilities or report.ranking:
        objects[OVERLAY_FILE] = capture_in(study, report)
    return objects
