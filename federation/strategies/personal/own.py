"""A hospital's own model: its architecture, how it is kept between rounds, and its loss."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from federation.messages import Message, Tensors
from federation.methods import ArchitectureName
from federation.models.architectures import Backbone, best_device
from federation.models.network import Head, Network, Spread
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site, labels_of
from federation.plan import RunPlan
from federation.strategies.gradient.training import label_counts, training_samples

#: Of logits and the batch that they are for.
TaskLoss = Callable[[Tensor, Sequence[Sample]], Tensor]


class Own(Message):
    """All that differs from the global model, or from the pretrained one of another architecture."""

    backbone: Tensors = {}
    head: Head | None = None

    @classmethod
    def of(cls, network: Network) -> "Own":
        return cls(backbone=tensors_of(network.backbone), head=head_of(network))

    @classmethod
    def load(cls, site: Site, before: int) -> "Own":
        return cls.from_tensors(site.keep.load("own", before) or {})

    def save(self, site: Site, round: int) -> None:
        site.keep.save("own", round, self.tensors())

    def module(self, site: Site) -> Backbone:
        """A copy, which may be trained."""
        name = own_architecture(site.plan, site.hospital)
        start = site.backbone if name is site.plan.architecture else site.pretrained(name)
        backbone = copy.deepcopy(start.module)
        backbone.load_state_dict(self.backbone, strict=False)
        return backbone

    def network(self, site: Site, first_head: Head) -> Network:
        return Network(self.module(site), self.head or first_head).to(best_device()).requires_grad_(True)


def own_architecture(plan: RunPlan, hospital: int) -> ArchitectureName:
    if "local_architectures" not in plan.method.options:
        return plan.architecture
    return plan.local_architectures[hospital % len(plan.local_architectures)]


def own_plan(plan: RunPlan, hospital: int) -> RunPlan:
    return plan.model_copy(update={"architecture": own_architecture(plan, hospital)})


def seen_by(backbone: Backbone, site: Site) -> Site:
    """The site as if the hospital's own backbone were the global one."""
    return replace(site, plan=own_plan(site.plan, site.hospital), backbone=GlobalBackbone(backbone, None))


def tensors_of(module: torch.nn.Module) -> Tensors:
    return {name: tensor.cpu() for name, tensor in module.state_dict().items()}


def blank_backbone(name: ArchitectureName) -> Tensors:
    with torch.device("meta"):
        layout = Backbone(name).state_dict()
    return {path: torch.zeros(tensor.shape, dtype=tensor.dtype) for path, tensor in layout.items()}


def head_of(network: Network) -> Head:
    spread = Spread(mean=network.mean.cpu(), deviation=network.deviation.cpu())
    return Head(spread=spread, weight=network.weight.detach().cpu(), bias=network.bias.detach().cpu())


def balanced_loss(site: Site) -> TaskLoss:
    """Cross-entropy with the hospital's label mix added to the logits (Menon et al. 2021).

    The model so learns as if all labels were equally common. Unlike class weights, this hardly pushes down a
    label that the hospital lacks, so what the others taught the model about that label survives.
    """
    offsets = (label_counts(site.plan, training_samples(site)) + 0.5).log().to(best_device())
    return lambda logits, batch: functional.cross_entropy(
        logits + offsets, labels_of(batch).to(offsets.device)
    )
