"""Integrated gradients (Sundararajan et al. 2017), from a washed-out copy of the image."""

from captum.attr import IntegratedGradients
from torch import Tensor

from explain.filters import legible
from explain.hiding import washed_out
from explain.subject import BATCH, Subject

STEPS = 16


def attribute(subject: Subject, label: int) -> Tensor:
    return legible(shares(subject, label))


def shares(subject: Subject, label: int) -> Tensor:
    """H x W, signed: each pixel's share of the rise in log-odds from the baseline to the image."""
    explainer = IntegratedGradients(lambda batch: subject.evidence(batch, label))
    by_channel = explainer.attribute(
        subject.image, baselines=washed_out(subject.image), n_steps=STEPS, internal_batch_size=BATCH
    )
    return by_channel[0].sum(dim=0).float()
