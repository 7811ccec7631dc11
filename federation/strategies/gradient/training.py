"""The local training loop that every gradient strategy uses."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import TRAINED_ON
from federation.errors import ConferraError
from federation.messages import Tensors, layout_of
from federation.models.architectures import ARCHITECTURES, Backbone
from federation.models.network import Network
from federation.node.samples import Sample
from federation.node.site import Site, count_patients, labels_of
from federation.plan import INPUT_SIZE, MIN_CELL, RunPlan

#: The head reads standardised features, so its step size does not depend on the backbone.
HEAD_LEARNING_RATE = 3e-4
#: Two whole pictures, so that a node trains the edge network in 1 GB, most of which is torch's own.
EDGE_PIXELS_AT_ONCE = 2 * INPUT_SIZE**2

Loss = Callable[[Sequence[Sample]], Tensor]


def training_samples(site: Site) -> list[Sample]:
    """Empty at a tiny hospital. Whoever else drops out, a total then describes nobody or over a handful."""
    samples = site.in_folds(TRAINED_ON)
    return samples if count_patients(samples) >= MIN_CELL else []


def balanced(site: Site, class_weights: Tensor, round: int) -> tuple[Site, Tensor]:
    """The images to train on, and the loss's weights, such that every label counts the same in all.

    Undersampling is of the federation, not of one hospital, which may have next to none of a label: everyone
    keeps the share of a label that brings its total down to the rarest one's. Each round draws afresh.
    """
    if not site.plan.undersample:
        return site, class_weights
    samples, shares = training_samples(site), class_weights / class_weights.max()
    wanted = Counter(dict(enumerate((label_counts(site.plan, samples) * shares).round().tolist())))
    kept: list[Sample] = []
    spare: list[Sample] = []
    for index in torch.randperm(len(samples), generator=_shuffler(site.plan, round)):
        wanted[samples[index].entry.label] -= 1
        (kept if wanted[samples[index].entry.label] >= 0 else spare).append(samples[index])
    while spare and count_patients(kept) < MIN_CELL:
        kept.append(spare.pop())
    return replace(site, samples=kept), torch.ones_like(class_weights)


def label_counts(plan: RunPlan, samples: Sequence[Sample]) -> Tensor:
    return labels_of(samples).bincount(minlength=len(plan.task.labels))


def parameters_of(network: Network) -> Tensors:
    """Under their names in the backbone; the head's are `weight` and `bias`."""
    return {name.removeprefix("backbone."): each for name, each in network.named_parameters()}


def check_fits(sent: Tensors, expected: Tensors) -> None:
    if layout_of(sent) != layout_of(expected):
        raise ConferraError("The hub sent tensors that do not fit the run's network.")


def learning_rate(plan: RunPlan, backbone: Backbone | None = None) -> float:
    architecture = backbone.architecture if backbone else ARCHITECTURES[plan.architecture]
    # On small pictures the full rate undoes more of the analytic model than it adds.
    is_warm = plan.warm_start and "warm_start" in plan.method.options
    return plan.learning_rate or architecture.learning_rate * (plan.pixels / INPUT_SIZE if is_warm else 1)


def step_size(plan: RunPlan, parameter: str) -> float:
    return HEAD_LEARNING_RATE if parameter in ("weight", "bias") else learning_rate(plan)


def parameter_groups(plan: RunPlan, network: Network) -> list[dict[str, Any]]:
    return [
        {"params": list(network.backbone.parameters()), "lr": learning_rate(plan, network.backbone)},
        {"params": [network.weight, network.bias], "lr": HEAD_LEARNING_RATE},
    ]


def weighted_loss(logits: Tensor, batch: Sequence[Sample], class_weights: Tensor) -> Tensor:
    labels, weights = labels_of(batch).to(logits.device), class_weights.to(logits.device)
    # Divided by the batch size, not by the weights, which would cancel in a one-label batch.
    return functional.cross_entropy(logits, labels, weights, reduction="sum") / len(batch)


def _shuffler(plan: RunPlan, round: int) -> torch.Generator:
    return torch.Generator().manual_seed(plan.seed * 1001 + round)


def batches_of(site: Site, round: int, epochs: int | None = None) -> list[list[Sample]]:
    plan, samples = site.plan, training_samples(site)
    shuffler = _shuffler(plan, round)
    return [
        [samples[index] for index in batch]
        for _ in range((epochs or plan.local_epochs) if samples else 0)
        for batch in torch.randperm(len(samples), generator=shuffler).split(plan.batch_size)
    ]


def fit(
    site: Site,
    groups: Iterable[dict[str, Any]],
    loss: Loss,
    round: int,
    epochs: int | None = None,
    after_step: Callable[[], None] = lambda: None,
    at_once: int | None = None,
) -> int:
    """Train in place with Adam, and return the number of steps.

    Taking only `at_once` images through the network saves memory, and changes no loss that is their mean.
    """
    optimiser, batches = torch.optim.Adam(groups, fused=True), batches_of(site, round, epochs)
    for done, batch in enumerate(batches):
        site.progress("Training", done, len(batches))
        optimiser.zero_grad()
        for start in range(0, len(batch), at_once or len(batch)):
            part = batch[start : start + (at_once or len(batch))]
            (loss(part) * (len(part) / len(batch))).backward()
        optimiser.step()
        after_step()
    return len(batches)
