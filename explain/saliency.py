"""Saliency (Simonyan et al. 2014): the size of the score's gradient at each pixel."""

from captum.attr import Saliency
from torch import Tensor

from explain.filters import blur
from explain.subject import Subject

#: Single pixels cannot be seen in an overlay, and one outlier would set the whole scale.
SPOT = 0.01


def attribute(subject: Subject, label: int) -> Tensor:
    return blur(sensitivity(subject, subject.image, label)[0], SPOT)


def sensitivity(subject: Subject, images: Tensor, label: int) -> Tensor:
    """N x H x W, for one small batch."""
    explainer = Saliency(lambda batch: subject.evidence(batch, label))
    return explainer.attribute(images.detach().requires_grad_()).amax(dim=1)
