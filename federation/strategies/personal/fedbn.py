"""FedBN (Li et al. 2021): FedAvg, but BatchNorm's layers and statistics stay at each hospital.

The paper has no global model. Here that is the averaged layers with BatchNorm as it was pretrained.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from federation.messages import Tensors
from federation.methods import ArchitectureName
from federation.models.architectures import Backbone
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import RunPlan
from federation.strategies.gradient.fedavg import Changes, FedAvg, Train
from federation.strategies.gradient.training import fit, parameter_groups, training_samples
from federation.strategies.personal.own import Own, balanced_loss, tensors_of

#: A smaller batch, such as an epoch's last, is normalised by the running statistics and leaves them alone.
LEAST_BATCH = 8


def batch_norms(network: nn.Module) -> dict[str, nn.BatchNorm2d]:
    return {name: layer for name, layer in network.named_modules() if isinstance(layer, nn.BatchNorm2d)}


@cache
def local_names(architecture: ArchitectureName) -> frozenset[str]:
    with torch.device("meta"):
        layers = batch_norms(Backbone(architecture))
    return frozenset(f"{name}.{part}" for name, layer in layers.items() for part in layer.state_dict())


@torch.no_grad()
def adopt_statistics(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Give each BatchNorm these images' statistics, and the scale and shift that leave its output as it was.

    Otherwise the first batch would replace ImageNet's statistics, and the head would read other features.
    """
    sums = {
        layer: layer.weight.new_zeros(3, layer.num_features).double()
        for layer in batch_norms(network).values()
    }

    def add(layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = (each.double() for each in torch.var_mean(inputs[0], (0, 2, 3), correction=0))
        sums[layer] += len(inputs[0]) * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])

    hooks = [layer.register_forward_pre_hook(add) for layer in sums]
    for images in batches:
        network(images)
    for hook, (layer, (count, total, squares)) in zip(hooks, sums.items(), strict=True):
        hook.remove()
        assert layer.running_mean is not None and layer.running_var is not None
        mean, gain = total / count, layer.weight / (layer.running_var + layer.eps).sqrt()
        layer.bias.add_(gain * (mean - layer.running_mean))
        layer.running_mean.copy_(mean)
        layer.running_var.copy_((squares / count - mean.square()).clamp(min=0))
        layer.weight.copy_(gain * (layer.running_var + layer.eps).sqrt())


class TrainAroundBatchNorm(Train):
    name = "fedbn-train"

    def update(self, site: Site) -> Changes:
        plan, samples, own = site.plan, training_samples(site), Own.load(site, self.round)
        network, task_loss = own.network(site, self.head), balanced_loss(site)
        if not own.backbone:
            starts = range(0, len(samples), plan.batch_size)
            adopt_statistics(network, (site.images(samples[at : at + plan.batch_size]) for at in starts))
        layers = batch_norms(network).values()

        def loss(batch: Sequence[Sample]) -> Tensor:
            for layer in layers:
                layer.train(len(batch) >= LEAST_BATCH)
            return task_loss(network(site.images(batch)), batch)

        fit(site, parameter_groups(plan, network), loss, self.round)
        trained = tensors_of(network.backbone)
        Own(backbone={name: trained[name] for name in local_names(plan.architecture)}).save(site, self.round)
        return _without_batch_norm(plan, self.changes(site, network, len(samples)))

    def blank(self, plan: RunPlan) -> Changes:
        return _without_batch_norm(plan, super().blank(plan))


def _without_batch_norm(plan: RunPlan, changes: Changes) -> Changes:
    local = local_names(plan.architecture)
    shared: Tensors = {name: change for name, change in changes.backbone.items() if name not in local}
    return changes.model_copy(update={"backbone": shared})


class FedBN(FedAvg):
    train = TrainAroundBatchNorm
