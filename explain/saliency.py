"""Saliency (Simonyan et al. 2014): the size of the score's gradient at each pixel."""

from captum.attr import Saliency
from torch import Tensor

from explain.filters import legible
from explain.subject import Subject


def attribute(subject: Subject, label: int) -> Tensor:
    return legible(sensitivity(subject, subject.image, label)[0])


def sensitivity(subject: Subject, images: Tensor, label: int) -> Tensor:
    """N x H x W, for one small batch of images like the subject's."""
    explainer = Saliency(lambda batch: subject.evidence(batch, label))
    gradients = explainer.attribute(images.detach().requires_grad_(), abs=False)
    # A grey image's channels can only move together, so sensitivity to colour is beside the point.
    return gradients.sum(dim=1).abs() if subject.is_grey else gradients.abs().amax(dim=1)
