"""Images and overlays as a browser or a report needs them."""

import numpy as np
from django.http import HttpResponse

from federation.imaging.display import to_png
from federation.imaging.scan import Scan
from federation.imaging.viewer import for_viewer
from portal.cases.models import Overlay
from portal.cases.overlays import heatmap_of
from portal.cases.subjects import overlaid


def blended(scan: Scan, overlay: Overlay) -> np.ndarray:
    return overlaid(scan, heatmap_of(overlay), overlay.region.box)


def png_response(picture: np.ndarray) -> HttpResponse:
    return HttpResponse(to_png(picture), content_type="image/png")


def pixels_response(scan: Scan) -> HttpResponse:
    pixels, headers = for_viewer(scan)
    return HttpResponse(pixels, headers=headers)
