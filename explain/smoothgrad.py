"""SmoothGrad (Smilkov et al. 2017): saliency averaged over noisy copies of the image."""

import torch
from torch import Tensor

from explain.filters import blur
from explain.saliency import SPOT, sensitivity
from explain.subject import BATCH, Subject

COPIES = 8
NOISE = 0.03


def attribute(subject: Subject, label: int) -> Tensor:
    # Captum's NoiseTunnel draws from the global generator, and colours a grey image.
    noise = torch.randn(COPIES, 1, *subject.image.shape[2:], generator=torch.Generator().manual_seed(0))
    copies = (subject.image + NOISE * noise.to(subject.image)).clamp(0, 1)
    sensitivities = torch.cat([sensitivity(subject, batch, label) for batch in copies.split(BATCH)])
    return blur(sensitivities.mean(dim=0), SPOT)
