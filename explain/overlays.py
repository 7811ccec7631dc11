"""Drawing a heatmap over its image."""

import numpy as np
from PIL import Image, ImageColor, ImageEnhance

from explain.heatmaps import Heatmap
from explain.methods import Method

DEFAULT_OPACITY = 0.6

#: Inferno (van der Walt and Smith, CC0) at equal steps: lightness rises evenly with the value.
_SEQUENTIAL = (
    "#000004", "#210c4a", "#57106e", "#8a226a", "#bc3754", "#e45a31", "#f98e09", "#f9cb35", "#fcffa4",
)  # fmt: skip
#: Blue and orange, which colour-blind readers can tell apart, equally light at equal strength.
_DIVERGING = ("#58b8ff", "#4785b4", "#363636", "#a7703f", "#f99a3e")
_STRIPES_ACROSS = 40


def legend_colours(method: Method) -> list[str]:
    """Evenly spaced stops from the lowest value to the highest."""
    return list(_DIVERGING if method.is_signed else _SEQUENTIAL)


def layer(heatmap: Heatmap) -> np.ndarray:
    """H x W x 4 uint8, with straight alpha. It is clear where the map is zero, so anatomy shows there."""
    values = heatmap.values
    stops = np.array([ImageColor.getrgb(colour) for colour in legend_colours(heatmap.method)])
    places = np.linspace(-1 if heatmap.method.is_signed else 0, 1, len(stops))
    colours = [np.interp(values, places, channel) for channel in stops.T]
    alpha = np.minimum(1.5 * np.abs(values), 1) * np.where(values < 0, _stripes(*values.shape), 1)
    return np.dstack([*colours, 255 * alpha]).round().astype(np.uint8)


def blend(picture: np.ndarray, heatmap: Heatmap, opacity: float = DEFAULT_OPACITY) -> np.ndarray:
    """The layer stretched over a grey or RGB uint8 picture, as RGB of the picture's size."""
    if not 0 <= opacity <= 1:
        raise ValueError(f"The opacity must lie between 0 and 1, not {opacity}.")
    faded = (layer(heatmap) * (1, 1, 1, opacity)).round().astype(np.uint8)
    canvas = Image.fromarray(picture).convert("RGB")
    if picture.ndim == 3:
        # A Pap stain has the same reds and oranges as the map, so it fades as the map comes up.
        canvas = ImageEnhance.Color(canvas).enhance(1 - opacity)
    stretched = Image.fromarray(faded).resize(canvas.size, Image.Resampling.BILINEAR)
    canvas.paste(stretched, mask=stretched)
    return np.array(canvas)


def _stripes(height: int, width: int) -> np.ndarray:
    """Diagonal, with soft edges that survive being stretched."""
    diagonal = np.arange(height)[:, None] / height + np.arange(width) / width
    return np.clip(0.5 + np.sin(2 * np.pi * _STRIPES_ACROSS * diagonal), 0, 1)
