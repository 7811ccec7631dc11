"""Which parts of an image the model reads."""

from dataclasses import asdict

from federation.data.tasks import Modality, Task
from federation.imaging.cells import cells_to_read
from federation.imaging.editing import Box
from federation.imaging.scan import Scan
from federation.models.opinion import Opinion, Status
from portal.cases.models import Image, Origin, Region

NEEDS_REGION = "This model reads a crop around the finding. Draw a region to get an opinion."
NO_CELLS = "No cell in this field lies apart from the others. Draw a region around one to get an opinion."


def new_region(image: Image, origin: Origin, box: Box, declined: str | None = None) -> Region:
    region = Region(image=image, origin=origin, **{name: int(value) for name, value in asdict(box).items()})
    if declined:
        region.opinion_fields = Opinion(status=Status.DECLINED, reason=declined).model_dump(mode="json")
    return region


def plan_regions(task: Task, image: Image, scan: Scan, marked: Box | None) -> list[Region]:
    """At least one unsaved region. Notes on `image` how many cells had to be skipped."""
    if marked:
        marked.region_of(scan)
        return [new_region(image, Origin.MARKED, marked)]
    if task.wants_crop:
        return [new_region(image, Origin.WHOLE, image.whole, NEEDS_REGION)]
    if (found := cells_to_read(task, scan)) is not None:
        image.skipped_cells = found.skipped
        cells = [new_region(image, Origin.CELL, box) for box in found.boxes]
        return cells or [new_region(image, Origin.WHOLE, image.whole, NO_CELLS)]
    return [new_region(image, Origin.WHOLE, image.whole)]


def may_be_marked(task: Task) -> bool:
    """Whether the model learnt from crops, so that its verdict on a drawn region means something."""
    return task.wants_crop or task.modality is Modality.PAP
