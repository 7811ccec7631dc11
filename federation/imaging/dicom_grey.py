"""The steps of DICOM's greyscale pipeline (PS3.3 C.11), as functions of arrays."""

import numpy as np
from pydicom import Dataset

from federation.errors import UnreadableImageError
from federation.imaging.dicom_tags import FrameTags
from federation.imaging.samples import compact, finite_floats
from federation.imaging.scan import EIGHT_BIT, Facts, Window

_AIR_HU = -1024
_WHITE = 2**16 - 1


def to_modality_units(stored: np.ndarray, tags: FrameTags) -> np.ndarray:
    if tables := tags.values("ModalityLUTSequence"):
        return _look_up(stored, tables[0], is_signed=stored.dtype.kind == "i")
    slope, intercept = _rescale_term(tags, "RescaleSlope") or 1.0, _rescale_term(tags, "RescaleIntercept")
    if stored.dtype.kind == "f" or not (slope.is_integer() and intercept.is_integer()):
        return finite_floats(stored * slope + intercept)
    if (slope, intercept) == (1, 0) and stored.itemsize <= 2:
        return stored
    return compact(stored.astype(np.int64) * int(slope) + int(intercept))


def apply_voi_curve(pixels: np.ndarray, tags: FrameTags) -> tuple[np.ndarray, Window] | None:
    """Bake in a VOI table or sigmoid, if there is one, so that a linear window shows what was meant."""
    if tables := tags.values("VOILUTSequence"):
        shown = _look_up(pixels, tables[0], is_signed=bool(pixels.min() < 0))
        # Some writers declare 16 bits and fill 12, or the reverse, so the entries decide.
        bits = max(int(_entries(tables[0]).max()).bit_length(), 8)
        return shown, Window.between(0, 2**bits - 1)
    if tags.code("VOILUTFunction") == "SIGMOID" and (window := stated_window(tags)):
        # The standard's logistic curve, written with tanh so that it cannot overflow.
        curve = (1 + np.tanh(2 * (pixels.astype(np.float32) - window.centre) / window.width)) / 2
        return np.rint(curve * _WHITE).astype(np.uint16), Window.between(0, _WHITE)
    return None


def stated_window(tags: FrameTags) -> Window | None:
    """The first of the header's windows."""
    centres, widths = tags.numbers("WindowCenter"), tags.numbers("WindowWidth")
    if not (centres and widths and widths[0] > 0):
        return None
    centre, width = centres[0], widths[0]
    if tags.code("VOILUTFunction") == "LINEAREXACT" or width < 1:
        return Window.between(centre - width / 2, centre + width / 2)
    return Window(centre, width)


def automatic_window(stored: np.ndarray, pixels: np.ndarray, tags: FrameTags, facts: Facts) -> Window:
    """The range of the values that belong to the picture."""
    if stored.dtype == pixels.dtype == np.uint8 and tags.dataset.BitsStored == 8:
        return EIGHT_BIT
    picture = pixels[~_padding(stored, tags)]
    if not picture.size:
        picture = pixels
    low, high = float(picture.min()), float(picture.max())
    # Scanners also pad without saying so, and nothing real is thinner than air.
    if facts.is_hounsfield and low < _AIR_HU < high:
        low = _AIR_HU
    return Window.between(low, high)


def _rescale_term(tags: FrameTags, keyword: str) -> float:
    numbers = tags.numbers(keyword)
    if tags.values(keyword) and not numbers:
        raise UnreadableImageError(f"The file is damaged: its {keyword} is not a number.")
    return numbers[0] if numbers else 0.0


def _padding(stored: np.ndarray, tags: FrameTags) -> np.ndarray:
    bounds = tags.numbers("PixelPaddingValue") + tags.numbers("PixelPaddingRangeLimit")
    if not bounds:
        return np.zeros(stored.shape, bool)
    if stored.dtype.kind == "i":
        bounds = [_as_signed(int(bound)) for bound in bounds]
    return (stored >= min(bounds)) & (stored <= max(bounds))


def _as_signed(word: int) -> int:
    """Signed values are often written as unsigned ones: 63536 for -2000."""
    return word - 2**16 if word >= 2**15 else word


def _entries(table: Dataset) -> np.ndarray:
    if not isinstance(table.LUTData, bytes):
        return np.array(table.LUTData, np.uint16, ndmin=1)
    count = table.LUTDescriptor[0] % 2**16 or 2**16
    if len(table.LUTData) < 2 * count and table.LUTDescriptor[2] == 8:
        return np.frombuffer(table.LUTData, np.uint8, count)
    _, is_little_endian = table.original_encoding
    return np.frombuffer(table.LUTData, "<u2" if is_little_endian else ">u2", count).astype(np.uint16)


def _look_up(values: np.ndarray, table: Dataset, *, is_signed: bool) -> np.ndarray:
    # pydicom's apply_voi keeps indices in the entries' type, which wraps for long tables of 8-bit entries.
    first = _as_signed(table.LUTDescriptor[1]) if is_signed else table.LUTDescriptor[1]
    return _entries(table).take(values.astype(np.int64) - first, mode="clip")
