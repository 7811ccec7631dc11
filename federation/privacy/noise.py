"""Gaussian noise, and how much of it a share of a run's budget needs.

A run's budget is Rényi divergence at one order (Mironov 2017), so that its phases' shares just add up.
"""

import math
import os
from functools import cache

import numpy as np
import torch
from torch import Tensor

from federation.plan import Recipe


def secret_uniform(*shape: int) -> Tensor:
    """From the operating system, never from a seed; strictly between 0 and 1."""
    bits = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64) >> 12
    return torch.from_numpy((bits + 0.5) / 2**52).view(shape)


def secret_normal(like: Tensor) -> Tensor:
    return torch.special.ndtri(secret_uniform(*like.shape)).to(like)


def gaussian_deviation(plan: Recipe, share: float) -> float:
    """For a sum that one patient can move by a length of 1."""
    order, divergence = _allowance(plan.epsilon, plan.delta)
    return math.sqrt(order / (2 * share * divergence))


def sgd_deviation(plan: Recipe, share: float, sampling_rate: float, steps: int) -> float:
    """The same for each of several steps on a secret sample of the patients."""
    from opacus.accountants.analysis.rdp import compute_rdp

    order, divergence = _allowance(plan.epsilon, plan.delta)
    too_little, enough = 0.0, gaussian_deviation(plan, share / steps)
    for _ in range(20):
        middle = (too_little + enough) / 2
        if (
            compute_rdp(q=sampling_rate, noise_multiplier=middle, steps=steps, orders=float(order))
            <= share * divergence
        ):
            enough = middle
        else:
            too_little = middle
    return enough


@cache
def _allowance(epsilon: float, delta: float) -> tuple[int, float]:
    """The order that needs the least noise, and the divergence it allows (Balle et al. 2020, theorem 21)."""

    def divergence(order: int) -> float:
        return epsilon + math.log(delta * order) / (order - 1) - math.log(1 - 1 / order)

    order = max(range(2, 1000), key=lambda order: divergence(order) / order)
    return order, divergence(order)
