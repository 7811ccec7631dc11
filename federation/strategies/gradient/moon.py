"""MOON (Li et al. 2021): a loss that keeps each image's projection near the global model's, and away from
that of the hospital's previous model.

The paper's output layer reads the projection. Here it reads the features, as in every model version, and the
projection head is a side branch that ends with the run.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.messages import Message, Tensors, part_of
from federation.models.architectures import ARCHITECTURES, best_device
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site
from federation.plan import RunPlan
from federation.strategies.base import Memory, Step
from federation.strategies.gradient.fedavg import Changes, FedAvg, Train
from federation.strategies.gradient.training import (
    HEAD_LEARNING_RATE,
    check_fits,
    fit,
    parameter_groups,
    training_samples,
)

TEMPERATURE = 0.5
WIDTH = 256
_KEPT = "previous-model"


def new_projection(plan: RunPlan) -> Tensors:
    """Two layers, drawn so that they keep the scale of standardised features."""
    generator, projection = torch.Generator().manual_seed(plan.seed), {}
    for layer, inputs in (("hidden", ARCHITECTURES[plan.architecture].head_features), ("output", WIDTH)):
        projection[f"{layer}.weight"] = torch.randn(WIDTH, inputs, generator=generator) / inputs**0.5
        projection[f"{layer}.bias"] = torch.zeros(WIDTH)
    return projection


def project(projection: Tensors, standardised: Tensor) -> Tensor:
    hidden = functional.linear(standardised, projection["hidden.weight"], projection["hidden.bias"])
    return functional.linear(hidden.relu(), projection["output.weight"], projection["output.bias"])


def contrastive_loss(own: Tensor, shared: Tensor, previous: Tensor) -> Tensor:
    similarities = torch.stack([functional.cosine_similarity(own, other) for other in (shared, previous)], 1)
    return -(similarities / TEMPERATURE).log_softmax(1)[:, 0].mean()


class ProjectedChanges(Changes):
    projection: Tensors


class ContrastiveTrain(Train):
    name = "contrastive-train"

    projection: Tensors

    def update(self, site: Site) -> ProjectedChanges:
        plan, samples, network = site.plan, training_samples(site), self.trainable(site)
        check_fits(self.projection, new_projection(plan))
        projection = {
            name: each.to(best_device(), copy=True).requires_grad_() for name, each in self.projection.items()
        }
        anchors = self._anchors(site, samples)

        def loss(batch: Sequence[Sample]) -> Tensor:
            stages = network.backbone(site.images(batch))
            supervised = self.task_loss(network.logits(stages), batch)
            if not anchors:
                return supervised
            own = project(projection, (stages.pooled() - network.mean) / network.deviation)
            shared, previous = torch.stack([anchors[each.picture] for each in batch], 1).to(own.device)
            return supervised + plan.contrast_mu * contrastive_loss(own, shared, previous)

        group = {"params": list(projection.values()), "lr": HEAD_LEARNING_RATE}
        fit(site, [*parameter_groups(plan, network), group], loss, self.round)
        parts = {"backbone": network.backbone.state_dict(), "projection": projection}
        site.keep.save(
            _KEPT, self.round, {f"{part}:{name}": t for part in parts for name, t in parts[part].items()}
        )
        return ProjectedChanges(
            **dict(self.changes(site, network, len(samples))),
            projection={
                name: (each.detach().cpu() - self.projection[name]) * len(samples)
                for name, each in projection.items()
            },
        )

    def _anchors(self, site: Site, samples: Sequence[Sample]) -> Tensors:
        """By picture, its projections under the global and the previous model. None in a first round."""
        kept = site.keep.load(_KEPT, before=self.round)
        if kept is None:
            return {}
        backbone = GlobalBackbone.of(site.plan, site.plan.architecture, part_of(kept, "backbone"), None)
        models = ((site, self.projection), (site.under(backbone), part_of(kept, "projection")))
        rows = [
            project(projection, self.head.prepared(each.features(samples))) for each, projection in models
        ]
        return dict(zip((sample.picture for sample in samples), torch.stack(rows, 1), strict=True))

    def blank(self, plan: RunPlan) -> ProjectedChanges:
        projection = {name: each.zero_() for name, each in new_projection(plan).items()}
        return ProjectedChanges(**dict(super().blank(plan)), projection=projection)


class ProjectionMemory(Memory):
    projection: Tensors = {}


class Moon(FedAvg):
    memory = ProjectionMemory

    def open_round(self, step: Step) -> Step:
        assert isinstance(step.memory, ProjectionMemory)
        projection = step.memory.projection or new_projection(self.plan)
        return step.then(ContrastiveTrain.of(step, projection=projection), projection=projection)

    def aggregate(self, step: Step, total: Message) -> Step:
        assert isinstance(total, ProjectedChanges) and isinstance(step.memory, ProjectionMemory)
        projection = {
            name: each + total.projection[name] / total.images.clamp(min=1)
            for name, each in step.memory.projection.items()
        }
        return super().aggregate(step.then(step.request, projection=projection), total)
