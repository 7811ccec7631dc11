"""The images of one run: those that were ready when it began here, less any that were withdrawn since."""

import logging
from collections.abc import Sequence
from pathlib import Path

from federation.errors import ConferraError
from federation.home import is_disk_full, write_whole
from federation.node.archive import training
from federation.node.archive.store import open_archive
from federation.node.client import ShutOutError, WorkRefusedError
from federation.node.samples import Sample
from federation.node.state import report_file
from federation.progress import Progress
from federation.protocol import ActiveRun, Problem, RefusalError

logger = logging.getLogger(__name__)


class RunImages:
    def __init__(self, run: ActiveRun, hub_url: str) -> None:
        self._task, self._named = run.plan.task, (run.plan.task.name, run.run, hub_url)
        self._samples: list[Sample] | None = None

    def samples(self, folder: Path | None, progress: Progress) -> list[Sample]:
        if self._samples is None:
            self._samples = self._read(folder, progress)
        self.drop_withdrawn()
        return self._samples

    def drop_withdrawn(self) -> bool:
        """Whether there were any."""
        if not (before := self._samples):
            return False
        self._samples = training.still_here(open_archive(), before)
        return len(self._samples) < len(before)

    def record_use(self, samples: Sequence[Sample]) -> None:
        """Refuses if one was withdrawn meanwhile."""
        training.record_use(open_archive(), *self._named, samples)

    def has_lost_any(self) -> bool:
        """Of those that the run has used, also before a restart."""
        return training.lost_images(open_archive(), *self._named)

    def _read(self, folder: Path | None, progress: Progress) -> list[Sample]:
        report = report_file(self._task.name)
        try:
            found = training.training_set(open_archive(), self._task, folder, progress)
        except ConferraError as error:
            if isinstance(error, WorkRefusedError | ShutOutError) or is_disk_full(error):
                raise
            write_whole(report, f"{error}\n".encode(errors="replace"))
            raise RefusalError(Problem.NO_IMAGES, Problem.NO_IMAGES) from error
        write_whole(report, found.report(most=0).encode(errors="replace"))
        if found.skipped:
            logger.warning("%s files were skipped; `conferra-node status` lists them.", len(found.skipped))
        if found.notes:
            logger.warning(
                "%s values or box files are unreadable; `conferra-node status` lists them.", len(found.notes)
            )
        return found.samples
