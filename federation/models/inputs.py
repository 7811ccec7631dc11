"""What a head reads: deep features or a descriptor of the picture, then any clinical variables."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from federation.data.variables import Values, encode, encoded_width
from federation.methods import Reads
from federation.models.architectures import ARCHITECTURES, Backbone
from federation.models.descriptors.catalogue import describe, width
from federation.models.network import Head
from federation.plan import RunPlan

DESCRIBED = (Reads.EDGES, Reads.TEXTURE)


def deep_width(plan: RunPlan) -> int:
    return ARCHITECTURES[plan.architecture].head_features if plan.reads is Reads.DEEP else 0


def descriptor_width(plan: RunPlan) -> int:
    return width(plan.reads) if plan.reads in DESCRIBED else 0


def clinical_inputs(plan: RunPlan, values: Sequence[Values]) -> Tensor:
    variables = plan.task.variables if plan.uses_variables else ()
    rows = [encode(variables, each) for each in values]
    return torch.tensor(rows, dtype=torch.float32).view(len(values), encoded_width(variables))


def inputs_of(
    plan: RunPlan,
    backbone: Backbone,
    features: Callable[[], Tensor],
    descriptors: Callable[[], Tensor],
    values: Sequence[Values],
) -> Tensor:
    """A row for each image, in training and in an opinion. Only what the head reads is asked for."""
    deep = [backbone.head_inputs(features())] if deep_width(plan) else []
    described = [descriptors()] if descriptor_width(plan) else []
    return torch.cat([*deep, *described, clinical_inputs(plan, values)], dim=1)


class DescribedNetwork(nn.Module):
    """A head on a descriptor. It has no gradients, so only methods that hide regions can explain it."""

    def __init__(self, reads: Reads, head: Head) -> None:
        super().__init__()
        self._reads, self._head = reads, head

    def forward(self, images: Tensor) -> Tensor:
        pictures = (images.permute(0, 2, 3, 1) * 255).round().clamp(0, 255).byte().cpu().numpy()
        rows = [torch.from_numpy(describe(self._reads, picture)) for picture in pictures]
        return self._head.logits(torch.stack(rows)).to(images.device)

    def rough_logits(self, images: Tensor) -> Tensor:
        return self(images)
