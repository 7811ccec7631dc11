"""A scan as the browser's viewer reads it (static/cases/scan.js)."""

import json
from dataclasses import asdict

import numpy as np

from federation.imaging.scan import Scan

#: Those that a browser has a typed array for, and that the reader gives.
_SENT_AS_THEY_ARE = ("uint8", "int16", "uint16", "int32", "float32")


def for_viewer(scan: Scan) -> tuple[bytes, dict[str, str]]:
    """The full bit depth, little-endian and row by row, and headers, of which X-Scan says how to show it."""
    dtype = scan.pixels.dtype if scan.pixels.dtype.name in _SENT_AS_THEY_ARE else np.dtype("float32")
    description = {
        "width": scan.width,
        "height": scan.height,
        "type": dtype.name,
        "is_colour": scan.is_colour,
        "window": asdict(scan.window),
        "inverted": scan.inverted,
        **scan.facts.model_dump(mode="json"),
    }
    headers = {"Content-Type": "application/octet-stream", "X-Scan": json.dumps(description)}
    return scan.pixels.astype(dtype.newbyteorder("<"), copy=False).tobytes(), headers
