"""Faults of acquisition and export, applied to an 8-bit picture at its own resolution."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from federation.plan import INPUT_SIZE

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _flat(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A tenth of the contrast."""
    return pixels.mean() + (pixels - pixels.mean()) / 10


def _noisy(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Gaussian noise, of which about 25 grey levels are left at the network's resolution."""
    shrinks = max(np.sqrt(pixels.shape[0] * pixels.shape[1]) / INPUT_SIZE, 1)
    return pixels + random.normal(0, 25 * shrinks, pixels.shape[:2])[..., None]


def _blurred(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A Gaussian whose deviation is 2% of the side."""
    return np.asarray(gaussian_filter(pixels, (pixels.shape[0] / 50, pixels.shape[1] / 50, 0)))


def _from_one_side(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rises from 0 at any one edge to 1 at the opposite one."""
    down, across = np.ogrid[0 : 1 : pixels.shape[0] * 1j, 0 : 1 : pixels.shape[1] * 1j]
    return np.asarray((down, across, 1 - down, 1 - across)[random.integers(4)])[..., None]


def _shaded(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Fading to black at one edge."""
    return pixels * _from_one_side(pixels, random)


def _half_blank(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One half black, grey or white."""
    return np.where(_from_one_side(pixels, random) < 0.5, random.choice([0, 128, 255]), pixels)


def _saturated(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """So overexposed that 70% of the picture, or all that is not black, is white."""
    return pixels * (255 / max(np.percentile(pixels.min(axis=2), 30), 1))


FAULTS: dict[str, Fault] = {
    "flat": _flat,
    "noisy": _noisy,
    "blurred": _blurred,
    "shaded": _shaded,
    "half blank": _half_blank,
    "saturated": _saturated,
}


def degraded(pixels: np.ndarray, fault: str, random: np.random.Generator) -> np.ndarray:
    changed = FAULTS[fault](np.atleast_3d(pixels).astype(np.float32), random)
    return np.clip(changed, 0, 255).round().astype(np.uint8).reshape(pixels.shape)
