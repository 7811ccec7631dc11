"""The model's readings of regions. The latest are kept, so that an overlay needs no second forward pass."""

import threading
from collections import OrderedDict
from uuid import UUID

from federation.imaging.editing import crop
from federation.imaging.scan import Scan
from federation.models.inference import Model, Reading
from portal.cases import scans
from portal.cases.models import Origin, Region

KEPT = 16

# A region never changes: a new box, a blacked-out image or a corrected value gets a new row.
_latest: OrderedDict[tuple[UUID, int], Reading] = OrderedDict()
_lock = threading.Lock()


def reading_of(model: Model, region: Region, scan: Scan | None = None) -> Reading:
    """`scan` is the region's whole image, if the caller has it at hand."""
    key = (region.image_id, region.pk)
    with _lock:
        reading = _latest.pop(key, None)
    if reading is None:
        scan = scan or scans.load(region.image)
        seen = scan if region.origin == Origin.WHOLE else crop(scan, region.box)
        case = region.image.case
        reading = model.read(seen, synthetic=case.is_synthetic, values=case.values)
    with _lock:
        _latest[key] = reading
        if len(_latest) > KEPT:
            _latest.popitem(last=False)
    return reading


def forget() -> None:
    """A reading holds a small copy of its image, which must not outlive a deletion."""
    with _lock:
        _latest.clear()


def forget_deleted() -> bool:
    """`forget` reaches only the process in which the deletion was made."""
    with _lock:
        kept = list(_latest)
    alive = set(Region.objects.filter(id__in=[region for _, region in kept]).values_list("image_id", "id"))
    with _lock:
        for key in set(kept) - alive:
            _latest.pop(key, None)
    return False
