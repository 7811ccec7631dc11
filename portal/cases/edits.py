"""What a clinician may change in a stored case. The model then reads it again."""

from collections.abc import Mapping, Sequence

from django.db import transaction
from django.db.models import QuerySet

from federation.imaging.editing import Box, black_out
from federation.reports.values import checked
from portal.cases import jobs, readings, scans
from portal.cases.judging import judge_now
from portal.cases.lanes import Lane
from portal.cases.models import Case, Image, Kind, Origin, Region
from portal.cases.regions import may_be_marked, new_region, plan_regions
from portal.cases.retention import empty_journal
from portal.cases.summaries import summarise
from portal.web.errors import ConflictError


def mark_region(case: Case, image: Image, box: Box | None) -> None:
    """Read the box in place of the image, or as one more cell of a field. None undoes that."""
    task = case.task.spec
    if case.kind == Kind.SERIES and not may_be_marked(task):
        raise ConflictError("This model ranks whole slices, so a region cannot stand in for one.")
    planned = plan_regions(task, image, scans.load(image), box)
    with Lane.OPINION.occupied():
        with transaction.atomic():
            if not (box and image.regions.filter(origin=Origin.CELL).exists()):
                image.regions.all().delete()
            Region.objects.bulk_create(planned)
            _reopen(case)
        judge_now(case, {})
    jobs.wake()


def black_out_stored(case: Case, image: Image, boxes: Sequence[Box], *, every_image: bool) -> None:
    """Overwrite the boxes for good. Overlays go too, since a saliency map can trace the letters."""
    alike = case.images.filter(width=image.width, height=image.height)
    for each in list(alike) if every_image else [image]:
        # The lock keeps two clinicians from each saving the image without the other's boxes.
        with transaction.atomic():
            each.refresh_from_db()
            scans.save(each, black_out(scans.load(each), boxes))
            each.times_blacked_out += 1
            each.save(update_fields=["times_blacked_out"])
            _renew(each.regions.all())
            _reopen(case)
    _read_again(case)


def correct_values(case: Case, values: Mapping[str, object]) -> None:
    """Replace all the clinical variables. Overlays go too, since their checks rest on the old values."""
    values = checked(case.plan, values)
    with transaction.atomic():
        case.refresh_from_db(fields=["values"])
        if values == case.values:
            return
        case.values = values
        case.save(update_fields=["values"])
        _renew(case.regions.order_by("id").select_related("image"))
        _reopen(case)
    _read_again(case)


def _renew(regions: QuerySet[Region]) -> None:
    again = [_unread_copy(region) for region in regions]
    regions.delete()
    Region.objects.bulk_create(again)


def _read_again(case: Case) -> None:
    """After an edit that must leave no trace of what was there before."""
    readings.forget()
    with Lane.OPINION.occupied():
        judge_now(case, {})
    transaction.on_commit(empty_journal)
    jobs.wake()


def _unread_copy(region: Region) -> Region:
    copy = new_region(region.image, Origin(region.origin), region.box)
    # A region that was declined without being read, such as one that waits for a box, stays so.
    if region.seconds is None:
        copy.opinion_fields = region.opinion_fields
    return copy


def _reopen(case: Case) -> None:
    """The clinician's answer was to an opinion that no longer stands. Their own findings still do."""
    case.agrees = None
    case.save(update_fields=["agrees"])
    summarise(case)
