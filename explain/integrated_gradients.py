"""Integrated gradients (Sundararajan et al. 2017), from an empty image."""

from captum.attr import IntegratedGradients
from torch import Tensor

from explain.filters import legible
from explain.subject import BATCH, Subject

STEPS = 16
#: As a share of the side. Neighbouring pixels get large shares of opposite sign; only their sum matters.
REGION = 0.04


def attribute(subject: Subject, label: int) -> Tensor:
    return legible(shares(subject, label), REGION)


def shares(subject: Subject, label: int) -> Tensor:
    """H x W, signed: each pixel's share of the rise in log-odds from the baseline to the image."""
    # With nothing in it, a scan is black and a slide is white.
    empty = 0.0 if subject.is_grey else 1.0
    explainer = IntegratedGradients(lambda batch: subject.evidence(batch, label))
    by_channel = explainer.attribute(subject.image, baselines=empty, n_steps=STEPS, internal_batch_size=BATCH)
    return by_channel[0].sum(dim=0).float()
