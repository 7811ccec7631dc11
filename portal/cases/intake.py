"""From an uploaded file to a case. Only the de-identified pixels outlive the request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from federation.data.synthetic import is_synthetic
from federation.errors import ConferraError, UnreadableImageError
from federation.imaging.editing import Box, black_out
from federation.imaging.limits import check_file_size
from federation.imaging.reader import ImageFile, read_image
from federation.imaging.scan import Scan
from federation.reports.values import checked
from portal.accounts.models import User
from portal.cases import jobs, scans
from portal.cases.consumers import announce
from portal.cases.judging import READ_AT_ONCE, judge_now
from portal.cases.lanes import Lane
from portal.cases.models import Case, Image, Region
from portal.cases.regions import plan_regions
from portal.cases.summaries import summarise
from portal.registry.models import ModelVersion, Task
from portal.web.errors import ConflictError

#: Slices or cells.
MAX_REGIONS = 1500


class BurnedInTextError(UnreadableImageError):
    def __init__(self) -> None:
        super().__init__(
            "This file says that text, such as a name, is burned into its pixels. Nothing was stored. "
            "Black the text out and send it again."
        )


@dataclass
class Order:
    """What a clinician asks for, besides the files."""

    user: User
    task: Task
    reference: str = ""
    black_out: Sequence[Box] = ()
    region: Box | None = None
    #: One patient's, so only for an order of one case.
    values: Mapping[str, object] = field(default_factory=dict, repr=False)
    version: ModelVersion = field(init=False)

    def __post_init__(self) -> None:
        if (version := self.task.live_for(self.user.hospital)) is None:
            raise ConflictError("No model is live for this task. An admin can train one and make it live.")
        self.version, self.values = version, checked(version.card.plan, self.values)

    def new_case(self, data: bytes) -> Case:
        return Case(
            hospital_id=self.user.hospital_id,
            task=self.task,
            version=self.version,
            values=self.values,
            reference=self.reference,
            is_synthetic=is_synthetic(data),
        )


def bytes_of(upload: UploadedFile) -> bytes:
    check_file_size(upload.size or 0)
    return upload.read()


def open_case(order: Order, upload: UploadedFile) -> Case:
    """One file as one case, with its opinion."""
    with Lane.OPINION.occupied():
        data = bytes_of(upload)
        case, at_hand = store(order, order.new_case(data), read_image(data))
        judge_now(case, at_hand)
    jobs.wake()
    return case


def store(order: Order, case: Case, file: ImageFile) -> tuple[Case, dict[Region, Scan]]:
    """Store all of a file's scans or none, in `case` or in the case that its series already has.

    Also returns the scans of the first few regions, for an opinion that follows at once.
    """
    if not order.black_out and any(scan.facts.has_burned_in_text for scan in file.scans):
        raise BurnedInTextError
    _check_room(len(file.scans))
    images: list[Image] = []
    regions: list[Region] = []
    at_hand: list[Scan] = []
    try:
        # The files are written first, so that the database is not locked for as long as that takes.
        for original in file.scans:
            scan = black_out(original, order.black_out)
            image = _describe(original, order)
            images.append(image)
            planned = plan_regions(order.task.spec, image, scan, order.region)
            regions += planned
            _check_room(len(regions))
            at_hand = (at_hand + [scan] * len(planned))[:READ_AT_ONCE]
            scans.save(image, scan)
        case = _insert(case, images, regions)
    except Exception:
        for image in images:
            scans.discard(image.path)
        raise
    return case, dict(zip(regions, at_hand, strict=False))


def _describe(original: Scan, order: Order) -> Image:
    return Image(
        width=original.width,
        height=original.height,
        position_mm=original.facts.position_mm,
        pixel_digest=scans.pixel_digest(original),
        times_blacked_out=int(bool(order.black_out)),
    )


@transaction.atomic
def _insert(case: Case, images: list[Image], regions: list[Region]) -> Case:
    if case.series_key and (earlier := Case.objects.filter(series_key=case.series_key).first()):
        case = earlier
        _check_room(case.regions.count() + len(regions))
    else:
        case.save(force_insert=True)
    for arrival, image in enumerate(images, case.images.count()):
        image.case, image.arrival = case, arrival
    Image.objects.bulk_create(images)
    Region.objects.bulk_create(regions)
    summarise(case)
    announce(case)
    return case


def _check_room(regions: int) -> None:
    if regions > MAX_REGIONS:
        raise ConferraError(f"The case is too large: the limit is {MAX_REGIONS:,} slices or cells.")
