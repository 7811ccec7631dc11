"""A whole Pap field to single cells, framed as in SIPaKMeD (Plissiti et al. 2018).

No magnification is recorded, so sizes are relative to the field. They are given in pixels of a copy whose
longer side is `_WORKING_SIDE`: a quarter of a SIPaKMeD field.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.segmentation import watershed

from federation.imaging.display import render
from federation.imaging.editing import Box
from federation.imaging.scan import Scan

MAX_CELLS = 150
#: The largest training crop has 513 pixels, and the smallest microscope cameras 640 by 480.
MIN_FIELD_SIDE = 640

_WORKING_SIDE = 512
_MIN_STAIN = 0.1
_NUCLEUS_RADII = (2.5, 3.5, 5.0, 7.0, 10.0)
_MIN_CONTRAST = 0.03
_MIN_CELL_AREA = 170
_MAX_CELL_SIDE = 190
_MARGIN = 2


class FoundCells(NamedTuple):
    boxes: list[Box]
    #: Cut by the edge, in a clump that cannot be split, or beyond MAX_CELLS.
    skipped: int


class _Nucleus(NamedTuple):
    y: int
    x: int
    radius: float
    contrast: float


def find_cells(scan: Scan) -> FoundCells:
    """Boxes from top to bottom."""
    density = _stain_density(_shrunk(scan))
    stained = _stained(density)
    nuclei = _nuclei(density.mean(axis=2), stained)
    cells = _parted(stained, nuclei)
    boxes, skipped = [], 0
    for rows, columns in filter(None, ndimage.find_objects(cells)):
        is_cut = (
            0 in (rows.start, columns.start) or rows.stop == cells.shape[0] or columns.stop == cells.shape[1]
        )
        if is_cut or max(rows.stop - rows.start, columns.stop - columns.start) > _MAX_CELL_SIDE:
            skipped += 1
        else:
            boxes.append(_framed(rows, columns, cells.shape, scan))
    boxes.sort(key=lambda box: (box.y, box.x))
    return FoundCells(boxes[:MAX_CELLS], skipped + len(boxes[MAX_CELLS:]))


def looks_like_field(scan: Scan) -> bool:
    return scan.is_colour and max(scan.width, scan.height) >= MIN_FIELD_SIDE


def _shrunk(scan: Scan) -> np.ndarray:
    scale = _WORKING_SIDE / max(scan.width, scan.height)
    size = (max(1, round(scan.width * scale)), max(1, round(scan.height * scale)))
    image = Image.fromarray(render(scan)).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(image.convert("RGB"), dtype=np.float32)


def _stain_density(picture: np.ndarray) -> np.ndarray:
    """Optical density per channel, against bare slide: a smooth surface fitted to the brightest pixels."""
    light = np.log(picture + 8)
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
    stained = ndimage.gaussian_filter(density.max(axis=2), 0.7) > _MIN_STAIN
    # A koilocyte's halo is as pale as the slide.
    gaps = ndimage.label(ndimage.binary_fill_holes(stained) & ~stained)[0]
    stained |= (gaps > 0) & (np.bincount(gaps.ravel())[gaps] < 8 * _MIN_CELL_AREA)
    patches = ndimage.label(ndimage.binary_opening(stained, iterations=2))[0]
    return (patches > 0) & (np.bincount(patches.ravel())[patches] >= _MIN_CELL_AREA)


def _nuclei(darkness: np.ndarray, stained: np.ndarray) -> list[_Nucleus]:
    """Spots that are darker than their surroundings on all sides, unlike folds and overlaps."""
    contrasts = np.stack([_spot_contrast(darkness, radius) for radius in _NUCLEUS_RADII])
    contrast = contrasts.max(axis=0)
    peaks = stained & (contrast > _MIN_CONTRAST) & (contrast == ndimage.maximum_filter(contrast, 7))
    spots = [
        _Nucleus(y, x, _NUCLEUS_RADII[contrasts[:, y, x].argmax()], contrast[y, x])
        for y, x in np.argwhere(peaks).tolist()
    ]
    nuclei: list[_Nucleus] = []
    for spot in sorted(spots, key=lambda spot: -spot.contrast):
        if all(math.dist(spot[:2], kept[:2]) > 1.5 * (spot.radius + kept.radius) for kept in nuclei):
            nuclei.append(spot)
    return nuclei


def _spot_contrast(darkness: np.ndarray, radius: float) -> np.ndarray:
    """The weaker principal curvature, scaled so that spots of all sizes compare."""
    sigma = radius / math.sqrt(2)
    down, across = np.gradient(ndimage.gaussian_filter(darkness, sigma))
    (yy, xy), xx = np.gradient(down), np.gradient(across, axis=1)
    return sigma**2 * (-(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))


def _parted(stained: np.ndarray, nuclei: list[_Nucleus]) -> np.ndarray:
    seeds = np.zeros(stained.shape, dtype=np.int32)
    for number, nucleus in enumerate(nuclei, 1):
        seeds[nucleus.y, nucleus.x] = number
    return watershed(-ndimage.distance_transform_edt(stained), seeds, mask=stained, compactness=0.1)


def _framed(rows: slice, columns: slice, shape: tuple[int, ...], scan: Scan) -> Box:
    down, across = scan.height / shape[0], scan.width / shape[1]
    top, left = (
        max(0, round((rows.start - _MARGIN) * down)),
        max(0, round((columns.start - _MARGIN) * across)),
    )
    bottom = min(scan.height, round((rows.stop + _MARGIN) * down))
    right = min(scan.width, round((columns.stop + _MARGIN) * across))
    return Box(left, top, right - left, bottom - top)
