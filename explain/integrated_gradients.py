"""Integrated gradients (Sundararajan et al. 2017), from a blurred copy of the image."""

from captum.attr import IntegratedGradients
from torch import Tensor

from explain.filters import blur
from explain.saliency import SPOT
from explain.subject import BATCH, Subject

STEPS = 16


def attribute(subject: Subject, label: int) -> Tensor:
    explainer = IntegratedGradients(lambda batch: subject.evidence(batch, label))
    shares = explainer.attribute(
        subject.image, baselines=blur(subject.image, 0.1), n_steps=STEPS, internal_batch_size=BATCH
    )
    return blur(shares[0].sum(dim=0), 2 * SPOT).relu()
