"""SmoothGrad (Smilkov et al. 2017): saliency averaged over noisy copies of the image."""

import torch
from torch import Tensor

from explain.filters import legible
from explain.saliency import sensitivity
from explain.subject import BATCH, Subject

COPIES = 12
#: Half the least that the paper suggests, since faint findings drown in more.
NOISE = 0.05


def attribute(subject: Subject, label: int) -> Tensor:
    # Captum's NoiseTunnel would draw from the global generator, and would colour a grey image.
    noise = torch.randn(COPIES, 1, *subject.image.shape[2:], generator=torch.Generator().manual_seed(0))
    copies = (subject.image + NOISE * noise.to(subject.image)).clamp(0, 1)
    sensitivities = torch.cat([sensitivity(subject, batch, label) for batch in copies.split(BATCH)])
    return legible(sensitivities.mean(dim=0))
