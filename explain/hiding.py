"""Ways to take content out of a 1 x 3 x H x W image. None paints it black, which means air on a scan."""

import torch
from torch import Tensor

from explain.filters import blur


def mean_colour(image: Tensor) -> Tensor:
    return image.mean(dim=(2, 3), keepdim=True)


def blurred(image: Tensor) -> Tensor:
    return blur(image, 0.1) / blur(torch.ones_like(image), 0.1)


def washed_out(image: Tensor) -> Tensor:
    """No detail and half the contrast: a blur alone would leave a large opacity in plain sight."""
    return (blurred(image) + mean_colour(image)) / 2


def painted_over(image: Tensor, hidden: Tensor) -> Tensor:
    """The pixels of an H x W mask filled in from those around them, and far from any with the mean."""
    kept = (~hidden).to(image)
    faint = 1e-4
    surroundings = (blur(image * kept, 0.05) + faint * mean_colour(image)) / (blur(kept, 0.05) + faint)
    return surroundings.where(hidden, image)
