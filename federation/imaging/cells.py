"""A whole Pap field to single cells, framed as in SIPaKMeD (Plissiti et al. 2018).

No magnification is recorded, so sizes are relative to the field. They are given in pixels of a copy whose
longer side is `_WORKING_SIDE`: a quarter of a SIPaKMeD field.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.draw import line
from skimage.segmentation import watershed

from federation.data.tasks import Modality, Task
from federation.imaging.display import render
from federation.imaging.editing import Box
from federation.imaging.scan import Scan

MAX_CELLS = 150
#: The largest training crop has 513 pixels, and the smallest microscope cameras 640 by 480.
MIN_FIELD_SIDE = 640

_WORKING_SIDE = 512
#: The optical density from which a pixel is not bare slide.
_MIN_STAIN = 0.1
_NUCLEUS_RADII = (2.5, 3.5, 5.0, 7.0, 10.0)
_MIN_CONTRAST = 0.025
#: A spot this distinct, relative to a nucleus near it, is a nucleus too.
_RIVAL = 0.7
#: Between a leucocyte and the smallest training cell.
_MIN_CELL_RADIUS = 7
_MIN_CELL_AREA = math.pi * _MIN_CELL_RADIUS**2
#: The largest training cell's is 64.
_MAX_CELL_RADIUS = 80
#: Koilocytes often have two.
_MAX_NUCLEI_IN_CELL = 3
#: Where the stain narrows to this share of its width, two cells meet.
_NECK = 0.85
#: How far a long cell stretches from its nucleus, in half-widths.
_REACH = 2.5
_MARGIN = 1


class FoundCells(NamedTuple):
    boxes: list[Box]
    #: Cells cut by the edge or beyond MAX_CELLS, and clumps that cannot be split, each counted once.
    skipped: int


class _Spot(NamedTuple):
    y: int
    x: int
    radius: float
    contrast: float
    #: The distance to bare slide.
    depth: float

    @property
    def strength(self) -> float:
        """A nucleus lies deeper in its cell than the leucocytes and folds on it."""
        return self.contrast * min(self.depth, _MAX_CELL_RADIUS / 3)


def cells_to_read(task: Task, scan: Scan) -> FoundCells | None:
    """None if the task's model reads this image whole."""
    return find_cells(scan) if task.modality is Modality.PAP and looks_like_field(scan) else None


def find_cells(scan: Scan) -> FoundCells:
    """Each cell's bounding box, from top to bottom."""
    density = _stain_density(_shrunk(scan))
    stained = _stained(density)
    depth = ndimage.distance_transform_edt(stained)
    spots = _spots(density.mean(axis=2), depth)
    nuclei = _one_per_cell(spots, depth)
    cells = _parted(depth, nuclei)
    boxes, skipped = [], _count_without_nucleus(stained & (cells == 0))
    for number, region in enumerate(ndimage.find_objects(cells), 1):
        inside = [spot for spot in spots if cells[spot.y, spot.x] == number]
        if _is_cut(region, cells.shape) or _is_clump(region, inside):
            skipped += 1
        else:
            boxes.append(_framed(region, cells.shape, scan))
    boxes.sort(key=lambda box: (box.y, box.x))
    return FoundCells(boxes[:MAX_CELLS], skipped + len(boxes[MAX_CELLS:]))


def looks_like_field(scan: Scan) -> bool:
    """By size. By content, a clump could pass for one enlarged cell and earn a whole field a verdict."""
    return scan.is_colour and max(scan.width, scan.height) >= MIN_FIELD_SIDE


def _shrunk(scan: Scan) -> np.ndarray:
    scale = _WORKING_SIDE / max(scan.width, scan.height)
    # A gradient needs two pixels.
    size = (max(2, round(scan.width * scale)), max(2, round(scan.height * scale)))
    image = Image.fromarray(render(scan)).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(image.convert("RGB"), dtype=np.float32)


def _stain_density(picture: np.ndarray) -> np.ndarray:
    """Optical density per channel, against bare slide: a smooth surface fitted to the brightest pixels."""
    # The offset keeps noise in the darkest parts from passing for contrast.
    light = np.log(picture + 16)
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in light.shape[:2]), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    some_terms, some_light = terms[::6, ::6].reshape(-1, 6), light[::6, ::6].reshape(-1, 3)
    bare = np.ones(len(some_light), dtype=bool)
    for _ in range(12):
        surface = np.linalg.lstsq(some_terms[bare], some_light[bare])[0]
        darkness = (some_terms @ surface - some_light).max(axis=1)
        bare = darkness <= max(_MIN_STAIN / 3, np.quantile(darkness, 0.1))
    return terms @ surface - light


def _stained(density: np.ndarray) -> np.ndarray:
    """Without specks, threads and leucocytes."""
    stained = ndimage.gaussian_filter(density.max(axis=2), 0.7) > _MIN_STAIN
    # A koilocyte's halo is as pale as the slide.
    holes = ndimage.binary_fill_holes(stained) & ~stained
    stained |= holes & (_patch_areas(holes) < 8 * _MIN_CELL_AREA)
    return _patch_areas(ndimage.binary_opening(stained, iterations=2)) >= _MIN_CELL_AREA


def _patch_areas(mask: np.ndarray) -> np.ndarray:
    """At each pixel, the area of its connected patch; 0 outside the mask."""
    patches = ndimage.label(mask)[0]
    return np.bincount(patches.ravel())[patches] * mask


def _spots(darkness: np.ndarray, depth: np.ndarray) -> list[_Spot]:
    """Darker than their surroundings on all sides, unlike folds and overlaps. The most distinct first."""
    contrasts = np.stack([_spot_contrast(darkness, radius) for radius in _NUCLEUS_RADII])
    contrast = contrasts.max(axis=0)
    peaks = (contrast > _MIN_CONTRAST) & (contrast == ndimage.maximum_filter(contrast, 5))
    # Any bulge of a cell's outline is a spot against the slide, so those near the outline do not count.
    peaks &= depth >= _MIN_CELL_RADIUS - 1
    spots = [
        _Spot(y, x, _NUCLEUS_RADII[contrasts[:, y, x].argmax()], contrast[y, x], depth[y, x])
        for y, x in np.argwhere(peaks).tolist()
    ]
    return sorted(spots, key=lambda spot: -spot.contrast)


def _spot_contrast(darkness: np.ndarray, radius: float) -> np.ndarray:
    """The weaker principal curvature, scaled so that spots of all sizes compare."""
    sigma = radius / math.sqrt(2)
    down, across = np.gradient(ndimage.gaussian_filter(darkness, sigma))
    (yy, xy), xx = np.gradient(down), np.gradient(across, axis=1)
    return sigma**2 * (-(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))


def _one_per_cell(spots: list[_Spot], depth: np.ndarray) -> list[_Spot]:
    nuclei: list[_Spot] = []
    for spot in sorted(spots, key=lambda spot: -spot.strength):
        if not any(_belongs_to(spot, nucleus, depth) for nucleus in nuclei):
            nuclei.append(spot)
    return nuclei


def _belongs_to(spot: _Spot, nucleus: _Spot, depth: np.ndarray) -> bool:
    """Too close for another cell, or else fainter, within a cell's reach, and with no neck between them."""
    distance = math.dist((spot.y, spot.x), (nucleus.y, nucleus.x))
    if distance < max(2 * _MIN_CELL_RADIUS, 1.3 * (spot.radius + nucleus.radius)):
        return True
    if distance > _MAX_CELL_RADIUS or spot.strength >= _RIVAL * nucleus.strength:
        return False
    between = depth[line(spot.y, spot.x, nucleus.y, nucleus.x)]
    return between.min() >= _NECK * min(spot.depth, nucleus.depth) and distance < _REACH * between.max()


def _parted(depth: np.ndarray, nuclei: list[_Spot]) -> np.ndarray:
    """Numbers the cells from 1. They part at the necks between them, or else halfway between nuclei."""
    seeds = np.zeros(depth.shape, dtype=np.int32)
    for number, nucleus in enumerate(nuclei, 1):
        seeds[nucleus.y, nucleus.x] = number
    return watershed(-depth, seeds, mask=depth > 0, compactness=0.5)


def _count_without_nucleus(unclaimed: np.ndarray) -> int:
    """A patch of a cell's size may be one that is too thick or too pale to show its nucleus."""
    return ndimage.label(_patch_areas(unclaimed) >= 3 * _MIN_CELL_AREA)[1]


def _is_cut(region: tuple[slice, ...], shape: tuple[int, ...]) -> bool:
    return any(span.start == 0 or span.stop == length for span, length in zip(region, shape, strict=True))


def _is_clump(region: tuple[slice, ...], spots: list[_Spot]) -> bool:
    nuclei = sum(spot.contrast >= _RIVAL * spots[0].contrast for spot in spots)
    return nuclei > _MAX_NUCLEI_IN_CELL or any(
        span.stop - span.start > 2 * _MAX_CELL_RADIUS for span in region
    )


def _framed(region: tuple[slice, ...], shape: tuple[int, ...], scan: Scan) -> Box:
    """An uncut region is at least a pixel from the edge, so its margin lies within the scan."""
    (top, bottom), (left, right) = (
        (math.floor((span.start - _MARGIN) * full / small), math.ceil((span.stop + _MARGIN) * full / small))
        for span, small, full in zip(region, shape, (scan.height, scan.width), strict=True)
    )
    return Box(left, top, right - left, bottom - top)
