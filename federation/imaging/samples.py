"""Arrays in the smallest form that loses nothing."""

import numpy as np

_INTEGER_TYPES = (np.uint8, np.int16, np.uint16, np.int32)


def compact(integers: np.ndarray) -> np.ndarray:
    low, high = int(integers.min()), int(integers.max())
    for dtype in _INTEGER_TYPES:
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return integers.astype(dtype, copy=False)
    return integers.astype(np.float32)


def finite_floats(values: np.ndarray) -> np.ndarray:
    """As float32, with the lowest real value in place of NaN and infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float32)
    finite = np.isfinite(floats)
    if not finite.all():
        floats[~finite] = floats[finite].min() if finite.any() else 0
    return floats


def grey_if_colourless(rgb: np.ndarray) -> np.ndarray:
    """Radiographs are often exported with three equal channels."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    return np.ascontiguousarray(red if is_grey else rgb)
