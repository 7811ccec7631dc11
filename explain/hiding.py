"""Ways to take content out of a 1 x 3 x H x W image. None uses black, which on a scan is air."""

import torch
from torch import Tensor

from explain.filters import blur


def mean_colour(image: Tensor) -> Tensor:
    return image.mean(dim=(2, 3), keepdim=True)


def blurred(image: Tensor) -> Tensor:
    return blur(image, 0.1) / blur(torch.ones_like(image), 0.1)


def washed_out(image: Tensor, segments: Tensor) -> Tensor:
    """Each segment as one colour, a quarter of the way from its own mean to the image's.

    Its own mean alone would leave a smooth opacity in plain sight. `segments` is H x W ids from 0.
    """
    means = [image[..., segments == index].mean(dim=-1) for index in range(int(segments.max()) + 1)]
    return torch.stack(means, dim=-1)[..., segments].lerp(mean_colour(image), 0.25)


def painted_over(image: Tensor, hidden: Tensor) -> Tensor:
    """The pixels of an H x W mask filled in from those around them, and far from any with the mean."""
    kept = (~hidden).to(image)
    faint = 1e-4
    surroundings = (blur(image * kept, 0.05) + faint * mean_colour(image)) / (blur(kept, 0.05) + faint)
    return surroundings.where(hidden, image)
