"""Importing what a DICOMweb search finds into the archive."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from urllib.parse import urlsplit

from dicomweb_client import DICOMwebClient

from federation.data.tasks import Task
from federation.errors import ConferraError, UnreadableImageError
from federation.models.suitability import MODALITY_CODES
from federation.node.archive import intake, sources, withdrawal
from federation.node.archive.records import Outcome, Receipt, SourceKind
from federation.node.archive.store import Archive, open_archive
from federation.node.archive.tasks import known_task
from federation.node.pacs import journal
from federation.node.pacs.headers import header_of, is_conferras
from federation.node.pacs.query import Filters, Query
from federation.node.pacs.server import Server, ServerRefusedError, connected, every_match, explained, text_of
from federation.node.state import NodeState
from federation.progress import Progress, no_progress

__all__ = ["Fetched", "Query", "Server", "fetch"]

#: After this many in a row, the fault is taken to be the server's.
MOST_FAILURES = 20
_FIELDS = ["BodyPartExamined", "SeriesDescription", "PatientID", "AccessionNumber", "StudyDate"]


@dataclass
class Fetched:
    stored: int = 0
    #: Fetched before, or in the archive from another source.
    known: int = 0
    #: By reason.
    left_out: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)

    def summary(self) -> str:
        if not (self.stored or self.known or self.left_out or self.failed):
            return "No image matches."
        lines = [f"{self.stored:,} new in the archive, {self.known:,} already seen."]
        lines += [f"{count:,} left out: {reason}" for reason, count in self.left_out.most_common()]
        lines += [f"{count:,} failed: {reason}" for reason, count in self.failed.most_common()]
        return "\n".join(lines)


def fetch(task: str, server: Server, query: Query, progress: Progress = no_progress) -> Fetched:
    """Asked again, it downloads only what it has not seen."""
    NodeState.load().check_serves(task)
    spec = known_task(archive := open_archive(), task, progress)
    filters = Filters(query, MODALITY_CODES[spec.modality])
    with connected(server) as client:
        name = urlsplit(client.base_url).netloc
        with sources.importing(archive, spec, SourceKind.DICOMWEB, name, progress) as job:
            fetcher = _Fetcher(client, archive, spec, filters, name)
            series = fetcher.find_series(job.progress)
            for done, uids in enumerate(series):
                job.progress("Fetching series", done, len(series))
                for receipt in fetcher.fetch_series(*uids):
                    job.count(receipt)
                    job.progress("Fetching series", done, len(series))
    return fetcher.fetched


class _Fetcher:
    def __init__(
        self, client: DICOMwebClient, archive: Archive, task: Task, filters: Filters, name: str
    ) -> None:
        self._client, self._archive, self._task = client, archive, task
        self._filters, self._name = filters, name
        self._failures = 0
        self.fetched = Fetched()

    def find_series(self, progress: Progress) -> list[tuple[str, str]]:
        """All of them first, since a server's pages shift as new studies come in."""
        found: dict[tuple[str, str], None] = {}
        for search in self._filters.searches:
            progress("Searching", 0, 1)
            matches = every_match(
                self._client.search_for_series, "SeriesInstanceUID", search_filters=search, fields=_FIELDS
            )
            for match in matches:
                text = partial(text_of, match)
                if is_conferras("", text("SeriesDescription")) or not self._filters.admit(
                    text, if_absent=True
                ):
                    continue
                if text("PatientID") and withdrawal.is_withdrawn(self._archive, text("PatientID")):
                    self.fetched.left_out["Series of patients who were withdrawn."] += 1
                else:
                    found[text("StudyInstanceUID"), text("SeriesInstanceUID")] = None
                progress(f"Searching: {len(found):,} series", 0, 1)
        return list(found)

    def fetch_series(self, study: str, series: str) -> Iterator[Receipt]:
        uids = {"study_instance_uid": study, "series_instance_uid": series}
        try:
            matches = list(every_match(self._client.search_for_instances, "SOPInstanceUID", **uids))
        except ServerRefusedError as error:
            return self._fail(error)
        for instance in (text_of(match, "SOPInstanceUID") for match in matches):
            # What the archive did not keep is remembered here, so that it too is downloaded only once.
            key = self._archive.keyed(
                "fetched", repr((self._task.name, self._name, self._filters.searches, instance))
            )
            if intake.has_instance(self._archive, self._task, instance) or journal.was_left_out(key):
                self.fetched.known += 1
                continue
            try:
                receipt = self._fetch_instance(study, series, instance)
            except ServerRefusedError as error:
                self._fail(error)
                continue
            except UnreadableImageError as error:
                receipt = Receipt(Outcome.REFUSED, str(error))
            self._failures = 0
            if receipt.outcome is Outcome.DISK_FULL:
                raise ConferraError("The disk is full. Make room and fetch again: what came is kept.")
            if receipt.outcome is Outcome.STORED:
                self.fetched.stored += 1
            else:
                journal.leave_out(key)
                self.fetched.left_out[receipt.reason or "The archive has the same picture."] += 1
            yield receipt

    def _fetch_instance(self, study: str, series: str, instance: str) -> Receipt:
        with explained():
            dataset = self._client.retrieve_instance(study, series, instance)
            dataset.save_as(file := BytesIO())
            is_wanted = self._filters.admit(lambda keyword: str(dataset.get(keyword) or ""), if_absent=False)
        if not is_wanted:
            return Receipt(Outcome.REFUSED, "Its own tags do not match the search.")
        if not header_of(data := file.getvalue()).is_patient_image:
            return Receipt(Outcome.REFUSED, "It is a report or an overlay, not a patient's image.")
        return intake.take_in(self._archive, self._task, data, SourceKind.DICOMWEB, self._name)

    def _fail(self, error: ServerRefusedError) -> None:
        self.fetched.failed[str(error)] += 1
        self._failures += 1
        if self._failures == MOST_FAILURES:
            raise error
