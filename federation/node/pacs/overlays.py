"""Class-activation maps, drawn over the image for a PACS viewer."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image, ImageEnhance

from federation.imaging.display import render
from federation.imaging.editing import Box
from federation.imaging.scan import Scan
from federation.models.activation import activation_map
from federation.models.inference import Model, Reading
from federation.reports.report import Overlay

MOST_MAPS = 5
LEGEND = (
    "Brighter colours mark what raised the model's score for this label most, relative to this image's "
    "strongest region. The map is coarse, and is not the outline of a lesion."
)
NO_SUPPORT = "No region raised the model's score for this label, so nothing is coloured."
UNCHECKED = "How faithful this map is to the model was not measured."

_OPACITY = 0.6
_COLOURS = colormaps["inferno"]


def overlays_of(model: Model, reading: Reading, scan: Scan, box: Box, labels: Sequence[str]) -> list[Overlay]:
    """None for a model that has no feature maps."""
    maps = {
        label: activation_map(model, reading, model.task.labels.index(label)) for label in labels[:MOST_MAPS]
    }
    return [
        Overlay(
            title=f"Class-activation map: {label}",
            picture=_drawn(scan, box, strengths),
            legend=LEGEND if strengths.any() else NO_SUPPORT,
            colours=[to_hex(_COLOURS(place)) for place in np.linspace(0, 1, 9)],
            faithfulness=UNCHECKED,
        )
        for label, strengths in maps.items()
        if strengths is not None
    ]


def _drawn(scan: Scan, box: Box, strengths: np.ndarray) -> np.ndarray:
    """Clear where the map is zero, so that anatomy shows there."""
    layer = _COLOURS(strengths, alpha=_OPACITY * np.minimum(1.5 * strengths, 1), bytes=True)
    stretched = Image.fromarray(layer).resize((box.width, box.height), Image.Resampling.BILINEAR)
    # A Pap stain has the same reds and oranges as the map.
    canvas = ImageEnhance.Color(Image.fromarray(render(scan)).convert("RGB")).enhance(1 - _OPACITY)
    canvas.paste(stretched, (box.x, box.y), stretched)
    return np.array(canvas)
