"""The picture and its overlays, captioned, for the exports that show them."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor

from federation.reports.marks import outlined
from federation.reports.report import Overlay, Report


@dataclass(frozen=True)
class Panel:
    title: str
    image: Image.Image
    #: One pixel high, to be stretched.
    colour_bar: Image.Image | None = None
    captions: tuple[str, ...] = ()


def panels(report: Report, side: int) -> list[Panel]:
    """The plain picture, its boxes, then each overlay, scaled so that the longer side has `side` pixels."""
    plain = _scaled(report.picture, side)
    scale = side / max(report.picture.shape[:2])
    return [
        Panel("Image", plain),
        *([Panel("Boxes", outlined(plain, report.marks, scale))] if report.marks else []),
        *(
            Panel(
                each.title, _scaled(each.picture, side), _colour_bar(each), (each.legend, each.faithfulness)
            )
            for each in report.overlays
        ),
    ]


def panel_count(report: Report) -> int:
    return 1 + bool(report.marks) + len(report.overlays)


def _scaled(picture: np.ndarray, side: int) -> Image.Image:
    image = Image.fromarray(picture)
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _colour_bar(overlay: Overlay) -> Image.Image:
    stops = np.array([ImageColor.getrgb(colour) for colour in overlay.colours])
    places = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return Image.fromarray(np.dstack(channels).round().astype(np.uint8))
