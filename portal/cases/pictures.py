"""Images and overlays as a browser or a report needs them."""

import json
from dataclasses import asdict

import numpy as np
from django.http import HttpResponse

from explain.overlays import blend
from federation.imaging.display import render, to_png
from federation.imaging.scan import Scan
from portal.cases.models import Overlay
from portal.cases.overlays import heatmap_of

#: Those that a browser has a typed array for, and that the reader gives.
_SENT_AS_THEY_ARE = ("uint8", "int16", "uint16", "int32", "float32")


def blended(scan: Scan, overlay: Overlay) -> np.ndarray:
    """The whole image in RGB, with the heatmap stretched back over the region that it explains."""
    picture = np.broadcast_to(np.atleast_3d(render(scan)), (scan.height, scan.width, 3)).copy()
    region = overlay.region.box.region_of(scan)
    picture[region] = blend(picture[region], heatmap_of(overlay))
    return picture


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
