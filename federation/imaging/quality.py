"""Measures of a picture's technical quality. Each takes (H, W) uint8 grey."""

import numpy as np

_WHITE_FROM = 250
#: The median size of the second difference along both axes, for Gaussian noise of deviation 1.
_NOISE_GAIN = 6 * 0.6745
_FINE_STEP, _COARSE_STEP = 2, 6


def contrast(grey: np.ndarray) -> float:
    """Grey levels between the darkest and the brightest hundredth."""
    return float(_level(grey, 0.99) - _level(grey, 0.01))


def noise(grey: np.ndarray) -> float:
    """Its standard deviation in grey levels. A median, so that edges hardly count."""
    residue = np.abs(_curvature(_curvature(grey.astype(np.int16), 1).T, 1))
    return _level(residue, 0.5) / _NOISE_GAIN if residue.size else 0.0


def blur(grey: np.ndarray) -> float:
    """Coarse detail over fine detail: 1 for pure noise, and up to 9 for a picture with no fine detail.

    The worse of the two directions counts, since motion blurs only one.
    """
    if min(grey.shape) <= 2 * _COARSE_STEP:
        return 1.0
    values, ratios = grey.astype(np.float32), []
    for lines in (values[:, ::2], values[::2].T):
        coarse, fine = (np.square(_curvature(lines, step)).mean() for step in (_COARSE_STEP, _FINE_STEP))
        ratios.append(coarse / fine if fine else 1)
    return float(np.sqrt(max(ratios)))


def uniformity(grey: np.ndarray, rim: float) -> float:
    """How bright one side's brightest parts are beside the opposite side's: 1 if alike, 0 if one is blank.

    A side is the share `rim` of the picture. Its brightest parts are bone, soft tissue or the lit slide,
    which disease changes least.
    """
    ratios = []
    for lines in (grey, grey.T):
        depth = max(int(len(lines) * rim), 1)
        sides = lines[:depth], lines[-depth:]
        if any(np.ptp(side) <= 1 for side in sides):
            return 0.0
        darker, brighter = sorted(_level(side, 0.98) for side in sides)
        ratios.append(darker / max(brighter, 1))
    return min(ratios)


def saturation(grey: np.ndarray) -> float:
    """The share of the picture that is white."""
    return float(np.count_nonzero(grey >= _WHITE_FROM) / grey.size)


def _curvature(lines: np.ndarray, step: int) -> np.ndarray:
    return np.asarray(lines[2 * step :] - 2 * lines[step:-step] + lines[: -2 * step])


def _level(values: np.ndarray, share: float) -> int:
    """A quantile of small whole numbers. Counting them is several times faster than sorting."""
    return int(np.bincount(values.ravel()).cumsum().searchsorted(share * values.size))
