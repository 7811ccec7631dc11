"""A scan as 8-bit pixels, the same for a model and for a person."""

import imagecodecs
import numpy as np

from federation.imaging.scan import EIGHT_BIT, Scan, Window


def render(scan: Scan, window: Window | None = None) -> np.ndarray:
    """A new (H, W) or (H, W, 3) uint8 array, through the scan's own window unless one is given."""
    shown = apply_window(scan.pixels, window or scan.window)
    return np.invert(shown, out=shown) if scan.inverted else shown


def apply_window(pixels: np.ndarray, window: Window) -> np.ndarray:
    if pixels.dtype == np.uint8 and window == EIGHT_BIT:
        return pixels.copy()
    if pixels.dtype.kind == "f" or pixels.itemsize > 2:
        return _ramp(pixels, window)
    # The table is indexed by bit pattern, so signed pixels need no offset.
    patterns = np.arange(256**pixels.itemsize, dtype=f"u{pixels.itemsize}")
    return _ramp(patterns.view(pixels.dtype), window)[pixels.view(patterns.dtype)]


def to_png(array: np.ndarray) -> bytes:
    """Grey, RGB or RGBA, with no metadata. Tuned for speed over size."""
    return bytes(
        imagecodecs.png_encode(
            np.ascontiguousarray(array),
            level=1,
            strategy=imagecodecs.PNG.STRATEGY.RLE,
            filter=imagecodecs.PNG.FILTER.SUB,
        )
    )


def _ramp(values: np.ndarray, window: Window) -> np.ndarray:
    if window.high <= window.low:
        return np.where(values > window.low, np.uint8(255), np.uint8(0))
    levels = values.astype(np.float64)
    np.clip(levels, window.low, window.high, out=levels)
    levels -= window.low
    levels *= 255 / (window.high - window.low)
    return np.rint(levels, out=levels).astype(np.uint8)
