"""Images and overlays as a browser or a report needs them."""

import json
from dataclasses import asdict

import numpy as np
from django.http import HttpResponse

from federation.imaging.display import to_png
from federation.imaging.scan import Scan
from portal.cases.models import Overlay
from portal.cases.overlays import heatmap_of
from portal.cases.subjects import overlaid

#: Those that a browser has a typed array for, and that the reader gives.
_SENT_AS_THEY_ARE = ("uint8", "int16", "uint16", "int32", "float32")


def blended(scan: Scan, overlay: Overlay) -> np.ndarray:
    return overlaid(scan, heatmap_of(overlay), overlay.region.box)


def png_response(picture: np.ndarray) -> HttpResponse:
    return HttpResponse(to_png(picture), content_type="image/png")


def pixels_response(scan: Scan) -> HttpResponse:
    """The full bit depth, little-endian and row by row. The header X-Scan says how to show it."""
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
    return HttpResponse(
        scan.pixels.astype(dtype.newbyteorder("<"), copy=False).tobytes(),
        content_type="application/octet-stream",
        headers={"X-Scan": json.dumps(description)},
    )
