"""FedAvg+ (Hamouda et al. 2025): weights from each local model's quality, and rates from the local data.

The paper defines neither. Quality here is the balanced accuracy on a training fold that the hospital leaves
out of the round, and the rate falls as its mix of labels departs from the federation's.
"""

from dataclasses import replace

import torch
from torch import Tensor

from federation.data.splits import TRAINED_ON
from federation.models.network import Network
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site, count_patients, labels_of
from federation.plan import MIN_CELL, MIN_PATIENTS
from federation.strategies.gradient.fedavg import Changes, FedAvg, Train
from federation.strategies.gradient.skew import label_skew
from federation.strategies.gradient.training import fit, parameter_groups, training_samples


class QualityTrain(Train):
    """`Changes.images` carries the hospital's weight, so the update still only needs adding up."""

    name = "quality-train"

    def update(self, site: Site) -> Changes:
        samples = training_samples(site)
        trained_on, checked = split(samples, self.round)
        network, pace = self.trainable(site), 1 - label_skew(site, self.class_weights)
        groups = [group | {"lr": group["lr"] * pace} for group in parameter_groups(site.plan, network)]
        fit(replace(site, samples=trained_on), groups, self.loss(site, network), self.round)
        return self.changes(
            site, network, max(1, round(len(samples) * self._quality(site, network, checked)))
        )

    def _quality(self, site: Site, network: Network, checked: list[Sample]) -> float:
        # The weight would otherwise be a figure of too few patients.
        checked = checked if count_patients(checked) >= MIN_PATIENTS else []
        head = self.head.with_layer(network.weight.detach().cpu(), network.bias.detach().cpu())
        logits = head.logits(site.under(GlobalBackbone(network.backbone, None)).features(checked))
        return balanced_accuracy(logits, labels_of(checked))


def split(samples: list[Sample], round: int) -> tuple[list[Sample], list[Sample]]:
    """To train on, and to check on. The folds take turns; a hospital too small for that uses all for both."""
    fold = TRAINED_ON[round % len(TRAINED_ON)]
    trained_on, checked = [s for s in samples if s.fold != fold], [s for s in samples if s.fold == fold]
    if count_patients(trained_on) < MIN_CELL or count_patients(checked) < MIN_PATIENTS:
        return samples, samples
    return trained_on, checked


def balanced_accuracy(logits: Tensor, labels: Tensor) -> float:
    """An absent label scores as by chance, or a hospital with one label would have a perfect model."""
    count = logits.shape[1]
    images, right = (
        labels.bincount(minlength=count),
        labels[logits.argmax(1) == labels].bincount(minlength=count),
    )
    return float(torch.where(images > 0, right / images, 1 / count).mean())


class FedAvgPlus(FedAvg):
    train = QualityTrain
