"""A detector's boxes, carried back from the region that it read to the pixels of the whole image."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from federation.imaging.editing import Box
from federation.models.opinion import Opinion

MARKS_EXPLAINED = "A box's score ranks it and is not a probability. A lesion may lie outside every box."
_INK = "#5ef2d6"


@dataclass(frozen=True)
class Mark:
    #: From 1, best first. Pictures and lists name a box by it.
    number: int
    label: str
    score: float
    x: int
    y: int
    width: int
    height: int

    @property
    def words(self) -> str:
        return f"Box {self.number}: {self.label}, score {min(self.score, 0.99):.2f}, {place_of(self)}."


def place_of(box: Box | Mark) -> str:
    return f"{box.width} by {box.height} pixels at x {box.x}, y {box.y}"


def marks_of(opinion: Opinion, labels: Sequence[str], region: Box) -> list[Mark] | None:
    """None if the opinion is not a detector's."""
    if opinion.boxes is None:
        return None
    marks = []
    for number, found in enumerate(sorted(opinion.boxes, key=lambda found: -found.score), 1):
        x, width = _span(found.x, found.width, region.width)
        y, height = _span(found.y, found.height, region.height)
        marks.append(
            Mark(number, labels[found.label], found.score, region.x + x, region.y + y, width, height)
        )
    return marks


def outlined(picture: Image.Image, marks: Sequence[Mark], scale: float = 1) -> Image.Image:
    """A colour copy with numbered boxes. `scale` is the picture's size over that of the image."""
    drawn = picture.convert("RGB")
    pen, line = ImageDraw.Draw(drawn), max(1, round(max(drawn.size) / 200))
    size = max(11, 8 * line)
    font = ImageFont.load_default(size)
    for mark in marks:
        left, top = mark.x * scale, mark.y * scale
        right, bottom = left + mark.width * scale - 1, top + mark.height * scale - 1
        # Outside the box, so that it hides none of the finding, and edged in black, so that it shows on bone.
        for colour, reach, width in (("black", line + 2, line + 2), (_INK, line + 1, line)):
            pen.rectangle((left - reach, top - reach, right + reach, bottom + reach), None, colour, width)
        above = top - size - line - 5
        place = (min(left, drawn.width - 1.5 * size), above if above >= 0 else top + 2)
        pen.text(place, str(mark.number), _INK, font, stroke_width=2, stroke_fill="black")
    return drawn


def _span(centre: float, size: float, pixels: int) -> tuple[int, int]:
    """The first pixel and the length: at least one pixel, and none beyond the region."""
    start = min(max(round((centre - size / 2) * pixels), 0), pixels - 1)
    end = min(max(round((centre + size / 2) * pixels), start + 1), pixels)
    return start, end - start
