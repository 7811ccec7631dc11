"""Grad-CAM (Selvaraju et al. 2017), on feature maps that the opinion has already paid for."""

from captum.attr import LayerGradCam
from torch import Tensor, nn
from torch.nn import functional

from explain.subject import Subject, log_odds


def attribute(subject: Subject, label: int) -> Tensor:
    # Captum hooks the layer that it is given, so it gets one that no other thread can see.
    layer = nn.Identity()
    explainer = LayerGradCam(lambda maps: log_odds(subject.logits_from_maps(layer(maps)), label), layer)
    coarse = explainer.attribute(subject.maps.detach().requires_grad_(), relu_attributions=True)
    return functional.interpolate(coarse, subject.image.shape[2:], mode="bilinear")[0, 0]
