"""Smoothing, for images and for maps alike: the last two dimensions are H x W."""

from functools import lru_cache

import torch
from torch import Tensor

#: As a share of the image's side. Single pixels cannot be seen in an overlay.
SPOT = 0.012


def blur(planes: Tensor, deviation: float) -> Tensor:
    """A Gaussian blur, its deviation a share of each side, with zeros beyond the borders."""
    height, width = planes.shape[-2:]
    return _gaussians(height, deviation).to(planes) @ planes @ _gaussians(width, deviation).to(planes)


def legible(attributions: Tensor, deviation: float = SPOT) -> Tensor:
    """Per-pixel attributions as spots that rise above the typical pixel, in the same order.

    A few gradients are often ten times the rest. They are capped softly, or nothing else would show.
    """
    spots = blur(attributions, deviation)
    spots = (spots - spots.median().relu()).relu()
    cap = torch.maximum(spots.quantile(0.99), spots.max() / 5)
    return (spots / cap).tanh() if cap > 0 else spots


@lru_cache(maxsize=16)
def _gaussians(length: int, deviation: float) -> Tensor:
    places = torch.arange(length) / length
    deviations = (places[:, None] - places).abs() / deviation
    # Cut off, because the far tails would be denormal numbers, which are slow to multiply.
    weights = (-0.5 * deviations.square()).exp().where(deviations < 4, 0)
    return weights / weights[length // 2].sum()
