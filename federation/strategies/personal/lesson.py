"""One round of training a network with features transferred from others. `transfer` has the mathematics."""

from collections.abc import Mapping, Sequence
from itertools import count

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from federation.messages import Tensors
from federation.models.architectures import Backbone, Stages, best_device
from federation.models.network import Network
from federation.node.samples import Sample
from federation.node.site import Site
from federation.strategies.gradient.training import (
    HEAD_LEARNING_RATE,
    batches_of,
    fit,
    learning_rate,
    parameter_groups,
)
from federation.strategies.personal.own import balanced_loss, tensors_of
from federation.strategies.personal.transfer import Adapters, WhatAndWhere, coarsened, meta_gradient

#: Jang et al.'s beta.
TRANSFER = 0.5
#: A meta step costs about three ordinary ones, so only every so many batches have one.
META_EVERY = 4
META_LEARNING_RATE = 3e-3
#: The adapters are first fitted to about this many images.
FIRST_IMAGES = 64


class Lesson:
    """The transfer weights go on from round to round, under the name of their source."""

    def __init__(self, site: Site, round: int, target: Network, sources: Mapping[str, Backbone]) -> None:
        self._site, self._round, self._target, self._sources = site, round, target, sources
        self._task_loss, self._steps = balanced_loss(site), count()
        stages = len(target.backbone.architecture.widths)
        self._weights = nn.ModuleDict(
            {name: WhatAndWhere(source.architecture.widths, stages) for name, source in sources.items()}
        ).to(best_device())
        for name, weights in self._weights.items():
            if kept := site.keep.load(f"transfer-{name}", round):
                weights.load_state_dict(kept)
        # The meta-gradient is as small as the learning rate that it looks ahead by; Adam must not damp it.
        self._optimiser = torch.optim.Adam(self._weights.parameters(), META_LEARNING_RATE, eps=1e-16)
        self._adapters = self._first_adapters()

    def give(self) -> None:
        """Train the target in place."""
        adapters = {"params": list(self._adapters.parameters()), "lr": HEAD_LEARNING_RATE}
        fit(self._site, [*parameter_groups(self._site.plan, self._target), adapters], self._loss, self._round)
        for name, weights in self._weights.items():
            self._site.keep.save(f"transfer-{name}", self._round, tensors_of(weights))

    @torch.no_grad()
    def _first_adapters(self) -> nn.ModuleList:
        site = self._site
        batches = batches_of(site, self._round, epochs=1)[: max(1, FIRST_IMAGES // site.plan.batch_size)]

        def maps_of(backbone: Backbone) -> list[Tensor]:
            by_batch = [coarsened(backbone(site.images(batch)).maps) for batch in batches]
            return [torch.cat(stage) for stage in zip(*by_batch, strict=True)]

        target = maps_of(self._target.backbone)
        return nn.ModuleList(Adapters(maps_of(source), target) for source in self._sources.values())

    def _loss(self, batch: Sequence[Sample]) -> Tensor:
        images = self._site.images(batch)
        with torch.no_grad():
            sources = [coarsened(source(images).maps) for source in self._sources.values()]
        weights = torch.cat(
            [each(maps) for each, maps in zip(self._weights.values(), sources, strict=True)], -1
        )
        weights = weights * TRANSFER / (len(sources) * len(batch))
        if next(self._steps) % META_EVERY == 0:
            self._meta_step(batch, images, sources, weights)
        stages = self._target.backbone(images)
        pull = (weights.detach() * self._errors(sources, stages)).sum()
        return self._task_loss(self._target.logits(stages), batch) + pull

    def _errors(self, sources: Sequence[list[Tensor]], stages: Stages) -> Tensor:
        target = coarsened(stages.maps)
        return torch.cat([each(maps, target) for each, maps in zip(self._adapters, sources, strict=True)], -1)

    def _meta_step(
        self, batch: Sequence[Sample], images: Tensor, sources: Sequence[list[Tensor]], weights: Tensor
    ) -> None:
        backbone = self._target.backbone

        def stages_at(parameters: Tensors) -> Stages:
            return functional_call(backbone, parameters, images)

        # The fused kernels of attention have no forward-mode derivative.
        with sdpa_kernel(SDPBackend.MATH):
            gradient = meta_gradient(
                {name: value.detach() for name, value in backbone.named_parameters()},
                weights.detach(),
                lambda parameters: self._errors(sources, stages_at(parameters)),
                lambda parameters: self._task_loss(self._target.logits(stages_at(parameters)), batch),
                learning_rate(self._site.plan, backbone),
            )
        self._optimiser.zero_grad()
        weights.backward(gradient)
        self._optimiser.step()
