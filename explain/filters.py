"""Operations on N x C x H x W tensors that the methods share."""

import torch
from torch import Tensor


def blur(images: Tensor, share: float) -> Tensor:
    """A Gaussian blur whose deviation is a share of each side. It keeps the borders' brightness."""
    height, width = images.shape[-2:]
    return _smoother(height, share).to(images) @ images @ _smoother(width, share).to(images).T


def _smoother(length: int, share: float) -> Tensor:
    places = torch.arange(length) / length
    return (-0.5 * ((places[:, None] - places) / share).square()).softmax(dim=1)
