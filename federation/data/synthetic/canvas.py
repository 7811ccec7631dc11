"""Soft shapes, strokes and textures: fields of SIZE x SIZE floats from which the images are mixed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = 256

Point = tuple[float, float]
#: A line through points, and its width.
Stroke = tuple[Sequence[Point], float]
Box = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Drawing:
    #: uint8, H x W or H x W x 3.
    pixels: np.ndarray
    #: x, y, width and height in pixels: the finding, or a cell's nucleus.
    lesion: Box | None


class Canvas:
    """Coordinates from about -1 to 1, y downwards, stretched and shifted a little for each patient."""

    def __init__(self, random: np.random.Generator, variation: float) -> None:
        self.random = random
        self._scale = (1 + random.uniform(-variation, variation, 2)).tolist()
        self._shift = (random.uniform(-variation, variation, 2) / 2).tolist()
        axis = np.linspace(-1, 1, SIZE, dtype=np.float32)
        self.x = ((axis - self._shift[0]) / self._scale[0])[np.newaxis, :]
        self.y = ((axis - self._shift[1]) / self._scale[1])[:, np.newaxis]

    def radius(self, centre: Point, radii: Point, turn: float = 0) -> np.ndarray:
        """0 at an ellipse's centre and 1 on its outline."""
        x, y = self.x - centre[0], self.y - centre[1]
        if turn:
            x, y = x * math.cos(turn) + y * math.sin(turn), y * math.cos(turn) - x * math.sin(turn)
        return np.sqrt((x / radii[0]) ** 2 + (y / radii[1]) ** 2)

    def ellipse(self, centre: Point, radii: Point, blur: float = 0.012, turn: float = 0) -> np.ndarray:
        return step(1 - self.radius(centre, radii, turn), blur / min(radii))

    def texture(self, cells: int) -> np.ndarray:
        """Smooth noise of about unit deviation that changes `cells` times across the image."""
        coarse = Image.fromarray(self.random.standard_normal((cells, cells), dtype=np.float32))
        return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))

    def strokes(self, strokes: Iterable[Stroke], blur: float = 0) -> np.ndarray:
        # Pillow does not smooth lines, so they are drawn at twice the size.
        image = Image.new("L", (2 * SIZE, 2 * SIZE))
        pen = ImageDraw.Draw(image)
        for points, width in strokes:
            pen.line(
                [self._doubled_pixel(point) for point in points], 255, max(1, round(width * SIZE)), "curve"
            )
        smooth = image.reduce(2).filter(ImageFilter.GaussianBlur(blur * SIZE / 2))
        return np.asarray(smooth, dtype=np.float32) / 255

    def branches(
        self, start: Point, heading: float, length: float, width: float, forks: int
    ) -> Iterator[Stroke]:
        """A tree of vessels."""
        end = towards(start, heading, length * self.random.uniform(0.7, 1.2))
        yield [start, end], width
        for side in (-1, 1) if forks else ():
            turn = side * self.random.uniform(0.1, 0.55)
            yield from self.branches(end, heading + turn, length * 0.8, width * 0.62, forks - 1)

    def _doubled_pixel(self, point: Point) -> Point:
        return (
            (point[0] * self._scale[0] + self._shift[0] + 1) * SIZE,
            (point[1] * self._scale[1] + self._shift[1] + 1) * SIZE,
        )


def towards(start: Point, heading: float, distance: float) -> Point:
    return start[0] + distance * math.cos(heading), start[1] + distance * math.sin(heading)


def step(value: np.ndarray, softness: float) -> np.ndarray:
    """Rises smoothly from 0 at -softness to 1 at +softness."""
    ramp = np.clip(value * (0.5 / softness) + 0.5, 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def paint(under: np.ndarray, over: np.ndarray | float, cover: np.ndarray) -> np.ndarray:
    return under + (over - under) * cover


def box_around(mask: np.ndarray) -> Box:
    rows, columns = np.nonzero(mask)
    x, y = int(columns.min()), int(rows.min())
    return x, y, int(columns.max()) - x + 1, int(rows.max()) - y + 1


def to_pixels(image: np.ndarray) -> np.ndarray:
    return (np.clip(image, 0, 1) * 255).round().astype(np.uint8)
