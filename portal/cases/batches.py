"""Many files at once, over one request or several. Each is stored before the next is read."""

import hashlib
import hmac
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from django.core.files.uploadedfile import UploadedFile

from federation.data.tasks import Modality
from federation.errors import ConferraError
from federation.imaging.reader import ImageFile, read_image
from federation.imaging.zips import files_in_zip, is_zip
from portal.cases import jobs, scans
from portal.cases.intake import BurnedInTextError, Order, bytes_of, store
from portal.cases.lanes import Lane
from portal.cases.models import Case, Image, RefusedFile

#: In one request. Django refuses more, since each holds a file handle.
MAX_FILES = 100


@dataclass(frozen=True)
class Outcome:
    #: Positions from 0 stand in for names: in the request, and in the zip if the file came in one.
    upload: int
    entry: int | None
    case: uuid.UUID | None = None
    reason: str | None = None
    needs_blacking_out: bool = False


@dataclass(frozen=True)
class Batch:
    order: Order
    #: Requests that share it share their series. It keys every hash below and is never stored.
    token: uuid.UUID

    def take(self, uploads: Iterable[UploadedFile]) -> list[Outcome]:
        return [
            self._take_one(position, entry, content)
            for position, upload in enumerate(uploads)
            for entry, content in _contents(upload)
        ]

    def _take_one(self, position: int, entry: int | None, content: bytes | ConferraError) -> Outcome:
        Lane.QUICK.give_way()
        digest = hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else uuid.uuid4().hex
        keys = {"batch_key": self._key(), "file_key": self._key(digest)}
        try:
            if isinstance(content, ConferraError):
                raise content
            case_id = self._store(content)
        except ConferraError as error:
            RefusedFile.objects.get_or_create(defaults={}, **keys)
            return Outcome(position, entry, None, str(error), isinstance(error, BurnedInTextError))
        # The file may have been refused before, and blacked out since.
        RefusedFile.objects.filter(**keys).delete()
        jobs.wake()
        return Outcome(position, entry, case_id)

    def _store(self, data: bytes) -> uuid.UUID:
        file = read_image(data)
        case = self.order.new_case(data)
        if self._is_part_of_series(file):
            case.batch_key, case.series_key = self._key(), self._key(file.patient_id, file.series_uid)
            if twin := _same_slice(case, file):
                return twin.case_id
        return store(self.order, case, file)[0].id

    def _is_part_of_series(self, file: ImageFile) -> bool:
        """Two X-rays of one DICOM series are two views, and each gets its own verdict."""
        is_ct = self.order.task.spec.modality is Modality.CT or file.scans[0].facts.modality == "CT"
        return is_ct and bool(file.series_uid)

    def _key(self, *parts: str) -> str:
        scope = [self.order.user.hospital_id, self.order.task.name, *parts]
        return hmac.new(self.token.bytes, json.dumps(scope).encode(), "sha256").hexdigest()


def _same_slice(case: Case, file: ImageFile) -> Image | None:
    """A slice that is sent twice, as after a dropped connection, is kept once."""
    first = file.scans[0]
    images = Image.objects.filter(case__series_key=case.series_key, position_mm=first.facts.position_mm)
    return images.filter(pixel_digest=scans.pixel_digest(first)).first() if len(file.scans) == 1 else None


def _contents(upload: UploadedFile) -> Iterator[tuple[int | None, bytes | ConferraError]]:
    start = upload.read(132)
    upload.seek(0)
    try:
        if is_zip(start):
            yield from enumerate(files_in_zip(upload))
        else:
            yield None, bytes_of(upload)
    except ConferraError as error:
        yield None, error
