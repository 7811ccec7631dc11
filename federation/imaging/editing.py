"""What a clinician may change in a scan before it is judged and stored."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from federation.errors import ConferraError
from federation.imaging.samples import compact
from federation.imaging.scan import Scan


@dataclass(frozen=True)
class Box:
    """In pixels, from the top left corner."""

    x: int
    y: int
    width: int
    height: int

    def region_of(self, scan: Scan) -> tuple[slice, slice]:
        """The box's rows and columns, if it lies within the scan."""
        if not all(isinstance(number, int | np.integer) for number in vars(self).values()):
            raise ConferraError("A box is given in whole pixels.")
        if self.width < 1 or self.height < 1:
            raise ConferraError("A box must be at least one pixel wide and high.")
        right, bottom = self.x + self.width, self.y + self.height
        if self.x < 0 or self.y < 0 or right > scan.width or bottom > scan.height:
            raise ConferraError(
                f"The box reaches outside the image, which is {scan.width} by {scan.height} pixels."
            )
        return slice(self.y, bottom), slice(self.x, right)


def crop(scan: Scan, box: Box) -> Scan:
    return replace(scan, pixels=scan.pixels[box.region_of(scan)].copy())


def black_out(scan: Scan, boxes: Iterable[Box]) -> Scan:
    """Overwrite the boxes for good. With none, the scan keeps its warning of burned-in text."""
    regions = [box.region_of(scan) for box in boxes]
    if not regions:
        return scan
    # A window can reach beyond the pixels' type, so black may need a wider one.
    is_float = scan.pixels.dtype.kind == "f"
    pixels = scan.pixels.copy() if is_float or scan.is_colour else scan.pixels.astype(np.int64)
    black = _black(scan)
    for region in regions:
        pixels[region] = black
    facts = scan.facts.model_copy(update={"has_burned_in_text": False})
    return replace(scan, pixels=pixels if is_float else compact(pixels), facts=facts)


def _black(scan: Scan) -> int:
    """Black in the scan's window, and no lighter than any other pixel in every other window."""
    if scan.is_colour:
        return 255 if scan.inverted else 0
    if scan.inverted:
        return math.ceil(max(scan.pixels.max().item(), scan.window.high, scan.window.low + 1))
    return math.floor(min(scan.pixels.min().item(), scan.window.low))
