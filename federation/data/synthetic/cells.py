"""One Papanicolaou-stained cell on a slide. Stains absorb light, so the layers multiply."""

import math
from dataclasses import dataclass

import numpy as np

from federation.data.synthetic.canvas import Canvas, Drawing, Point, box_around, step, to_pixels, towards

_Colour = tuple[float, float, float]


@dataclass(frozen=True)
class _CellType:
    size: float
    #: Width over length.
    roundness: float
    #: 0 for a smooth outline.
    corners: int
    #: The cytoplasm lies between these two colours.
    stains: tuple[_Colour, _Colour]
    nucleus: float
    #: How dark, coarse and misshapen the nucleus is, from 0 to 1.
    atypia: float
    halo: bool = False
    #: How far the cytoplasm is drawn out into spidery processes.
    processes: float = 0


_CELL_TYPES = {
    "superficial-intermediate": _CellType(0.76, 0.92, 6, ((0.95, 0.72, 0.78), (0.7, 0.83, 0.9)), 0.065, 0.3),
    "parabasal": _CellType(0.39, 0.92, 0, ((0.42, 0.74, 0.76), (0.48, 0.7, 0.84)), 0.17, 0.05),
    "metaplastic": _CellType(
        0.52, 0.85, 5, ((0.45, 0.62, 0.82), (0.58, 0.58, 0.82)), 0.14, 0.15, processes=0.3
    ),
    "koilocytotic": _CellType(0.66, 0.85, 0, ((0.55, 0.74, 0.82), (0.8, 0.6, 0.78)), 0.17, 0.8, halo=True),
    "dyskeratotic": _CellType(0.52, 0.58, 0, ((0.97, 0.56, 0.34), (0.93, 0.45, 0.48)), 0.17, 1.0),
}
_SLIDE: _Colour = (0.95, 0.94, 0.95)
_HAEMATOXYLIN: _Colour = (0.5, 0.38, 0.64)


def draw_cell(label: str, random: np.random.Generator) -> Drawing:
    kind, canvas = _CELL_TYPES[label], Canvas(random, variation=0.08)
    turn = random.uniform(0, math.pi)
    centre = towards((0, 0), random.uniform(0, 2 * math.pi), random.uniform(0, 0.85 - kind.size))
    core = towards(centre, random.uniform(0, 2 * math.pi), random.uniform(0, 0.15 * kind.size))
    cytoplasm = _cytoplasm(canvas, kind, centre, core, turn)
    size = kind.nucleus * random.uniform(0.9, 1.1)
    radius = canvas.radius(core, (size, size * 0.85), turn) + 0.09 * kind.atypia * canvas.texture(20)
    nucleus = step(1 - radius, 0.014 / size)
    chromatin = 0.8 + 0.7 * kind.atypia + (0.1 + 0.14 * kind.atypia) * canvas.texture(84)
    chromatin += 0.3 * step(radius - 0.85, 0.15)

    stain = np.average(kind.stains, axis=0, weights=random.dirichlet([1, 1]))
    strength = random.uniform(0.9, 1.15)
    absorbed = (
        _absorbance(np.array(_SLIDE) + random.uniform(-0.015, 0.015, 3)) * (1 + 0.12 * canvas.texture(6))
        + _absorbance(stain)
        * (strength * cytoplasm * (1 - 0.4 * nucleus) + 0.05 * step(canvas.texture(9) - 1, 1))
        + _absorbance(np.array(_HAEMATOXYLIN)) * (strength * chromatin * nucleus + _leucocytes(canvas))
    )
    light = np.exp(-absorbed) + 0.006 * canvas.texture(200)
    return Drawing(to_pixels(np.stack(list(light), axis=-1)), box_around(nucleus > 0.5))


def _absorbance(colour: np.ndarray) -> np.ndarray:
    return -np.log(colour).astype(np.float32).reshape(3, 1, 1)


def _cytoplasm(canvas: Canvas, kind: _CellType, centre: Point, core: Point, turn: float) -> np.ndarray:
    size = kind.size * canvas.random.uniform(0.92, 1.06)
    radius = canvas.radius(centre, (size, size * kind.roundness), turn)
    if kind.corners:
        around = np.arctan2(canvas.y - centre[1], canvas.x - centre[0]) + turn
        around += 0.2 * np.sin(2 * around + canvas.random.uniform(0, 6))
        # 0 in the middle of a side, 1 at a corner.
        corner = np.abs(around * kind.corners / math.pi % 2 - 1)
        radius *= 1.04 * np.cos(corner * 0.85 * math.pi / kind.corners) / (1 + kind.processes * corner**3)
    radius += 0.03 * canvas.texture(8) + 0.008 * canvas.texture(28)
    folds = step(0.1 - np.abs(canvas.texture(5)), 0.14) * step(radius - 0.5, 0.3)
    density = 0.9 + 0.07 * canvas.texture(12) + 0.05 * canvas.texture(90) + 0.25 * step(radius - 0.95, 0.1)
    density += 0.25 * folds * kind.size
    if kind.halo:
        hollow = canvas.radius(core, (size * 0.58, size * 0.5), turn) + 0.05 * canvas.texture(10)
        density *= 1 - 0.88 * step(1 - hollow, 0.07) + 0.5 * step(0.14 - np.abs(hollow - 1.14), 0.14)
    return density * step(1 - radius, 0.014 / size)


def _leucocytes(canvas: Canvas) -> np.ndarray | float:
    """A few small lobed nuclei towards the corners, which say nothing about the label."""
    random = canvas.random
    total: np.ndarray | float = 0.0
    for corner in random.permutation(4)[: random.integers(0, 3)]:
        spot = towards((0, 0), (corner + random.uniform(0.3, 0.7)) * math.pi / 2, random.uniform(0.98, 1.1))
        total += 0.15 * canvas.ellipse(spot, (0.075, 0.07), blur=0.02)
        for lobe in random.uniform(0, 6) + np.array([0, 1.9, 3.8]):
            total += 0.7 * canvas.ellipse(towards(spot, lobe, 0.03), (0.026, 0.024), blur=0.016)
    return total
