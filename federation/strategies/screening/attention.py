"""The tuberculosis model of Alfiansyah et al. 2025: attention and an MLP, aligned to a consensus map.

A hospital's map is the mean over its training images. The neck holds it as one of its statistics, and
those are averaged by images, which is the paper's equation 2.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from federation.messages import Tensors
from federation.models.architectures import ARCHITECTURES, best_device
from federation.models.necks.attention import Attention, cells_of
from federation.models.necks.base import Neck
from federation.node.samples import Sample
from federation.node.site import Site
from federation.strategies.base import Step
from federation.strategies.census import class_weights, head_spread
from federation.strategies.gradient.training import balanced, fit, weighted_loss
from federation.strategies.screening.rounds import TrainNeck, WatchNeck, few_at_a_time
from federation.strategies.screening.strategy import NeckStrategy, remembered

#: Of the MLP.
LEARNING_RATE = 3e-4
#: At the MLP's pace attention would still be even when the MLP had learnt the images by heart.
_ATTENDING_PACE, _WEIGHING_PACE = 3, 100
#: The bytes of cells that a node holds in memory. Those of further images are computed each time.
_MOST_HELD = 2**30


@torch.no_grad()
def cells(site: Site, batch: Sequence[Sample]) -> Tensor:
    """The backbone is frozen, so its cells serve every round."""
    held, names = site.backbone.known, [f"cells of {sample.picture}" for sample in batch]
    found = {name: held[name] for name in names if name in held}
    if missing := {name: sample for name, sample in zip(names, batch, strict=True) if name not in found}:
        computed = cells_of(site.backbone.module(site.images(list(missing.values()))).maps).half().cpu()
        found.update(zip(missing, computed, strict=True))
        if (len(held) - len(site.samples)) * computed[0].nbytes < _MOST_HELD:
            held.update(found)
    return torch.stack([found[name] for name in names]).to(best_device()).float()


def misalignment(attention: Tensor, consensus: Tensor) -> Tensor:
    """The divergence of a batch's mean map from the consensus; one image is free to differ from both."""
    return functional.kl_div(attention.mean(0).clamp(min=1e-12).log(), consensus, reduction="sum")


class TrainAttention(TrainNeck):
    name = "train-attention"

    class_weights: Tensor

    def train(self, site: Site, neck: Neck) -> None:
        assert isinstance(neck, Attention)
        drawn, weights = balanced(site, self.class_weights, self.round)

        def loss(batch: Sequence[Sample]) -> Tensor:
            evidence, attention = neck.read(cells(site, batch))
            logits = evidence.mean((2, 3)) + neck.offsets
            aligning = site.plan.alignment * misalignment(attention, neck.consensus)
            return weighted_loss(logits, batch, weights) + aligning

        rate = site.plan.learning_rate or LEARNING_RATE
        groups = [
            {"params": [*neck.hidden.parameters(), neck.output.weight, neck.offsets], "lr": rate},
            {"params": list(neck.attend.parameters()), "lr": rate * _ATTENDING_PACE},
            {"params": [neck.weigh.weight], "lr": rate * _WEIGHING_PACE},
        ]
        fit(drawn, groups, loss, self.round)
        with torch.no_grad():
            maps = [neck.attention(cells(site, batch)) for batch in few_at_a_time(site, site.samples)]
        neck.consensus.copy_(torch.cat(maps).mean(0))


class WatchAttention(WatchNeck):
    name = "watch-attention"

    def evidence(self, site: Site, neck: Neck, batch: Sequence[Sample]) -> Tensor:
        assert isinstance(neck, Attention)
        return neck.read(cells(site, batch))[0]


class AttentionStrategy(NeckStrategy):
    watch = WatchAttention

    def new_neck(self) -> Attention:
        return Attention(ARCHITECTURES[self.plan.architecture].widths, len(self.plan.task.labels))

    def fitted_to_census(self, step: Step) -> Tensors:
        neck = remembered(step).neck
        return neck | dict(head_spread(self.plan, step.features).pick(slice(-len(neck["mean"]), None)))

    def train(self, step: Step, **fields: Any) -> TrainAttention:
        return TrainAttention(class_weights=class_weights(step.cohort), **fields)
