"""FedProto (Tan et al. 2022): hospitals share only the mean embedding of each label, its prototype.

Each hospital's network, of any architecture, ends in a linear layer into one common space, and calls an
image by the nearest prototype. There is no global model.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import HELD_OUT, TRAINED_ON
from federation.errors import ConferraError
from federation.evaluation.scored import Scored
from federation.evaluation.summary import Summary
from federation.messages import Message, Tensors
from federation.models.architectures import best_device
from federation.models.network import Head, Spread
from federation.node.samples import Sample
from federation.node.site import Site, count_patients, labels_of, patients_by_label
from federation.plan import MIN_CELL, RunPlan
from federation.strategies.base import Memory, Request, Result, Step, Strategy
from federation.strategies.census import Census, CensusUpdate, class_weights, head_spread
from federation.strategies.gradient.fedavg import PREPARATION
from federation.strategies.gradient.training import balanced, fit, parameter_groups, training_samples
from federation.strategies.personal.embedding import Landmarks, anchors, nearest_prototype, prototype_logits
from federation.strategies.personal.own import (
    Own,
    balanced_loss,
    head_of,
    own_architecture,
    seen_by,
    tensors_of,
)
from federation.strategies.view import View

#: The paper's lambda.
PULL = 1.0


class LabelSums(Message):
    """One row for each label."""

    images: Tensor
    sums: Tensor

    @classmethod
    def of(cls, plan: RunPlan, samples: Sequence[Sample], rows: Tensor) -> "LabelSums":
        members = torch.eye(len(plan.task.labels), dtype=torch.float64)[labels_of(samples)].T
        return cls(images=members.sum(1, keepdim=True).long(), sums=members @ rows.double())

    def means(self, otherwise: Tensor) -> Tensor:
        return torch.where(self.images > 0, (self.sums / self.images).float(), otherwise)


class SumFeatures(Request):
    """The prototypes of a pretrained backbone. The roll call sees to their minimum counts."""

    name = "first-prototypes"
    activity = "Summing each label's features"

    spread: Spread

    def respond(self, site: Site) -> LabelSums:
        samples = site.in_folds(TRAINED_ON)
        return LabelSums.of(site.plan, samples, self.spread.standardise(site.features(samples)))

    def blank(self, plan: RunPlan) -> LabelSums:
        return LabelSums.of(plan, [], torch.empty(0, len(self.spread.mean)))


class TrainToPrototypes(Request):
    name = "prototypes"
    activity = "Training"
    tolerates_dropouts = True

    round: int
    class_weights: Tensor
    #: Label x embedding.
    prototypes: Tensor
    #: By architecture.
    landmarks: dict[str, Landmarks]

    def respond(self, site: Site) -> LabelSums:
        plan, samples = site.plan, training_samples(site)
        network = Own(backbone=Own.load(site, self.round).backbone).network(site, self._embedding(site))
        chosen, _ = balanced(site, self.class_weights, self.round)
        task_loss, prototypes = balanced_loss(chosen), self.prototypes.to(best_device())

        def loss(batch: Sequence[Sample]) -> Tensor:
            embedded = network(site.images(batch))
            apart = functional.mse_loss(embedded, prototypes[labels_of(batch)])
            return task_loss(prototype_logits(embedded, prototypes), batch) + PULL * apart

        fit(chosen, parameter_groups(plan, network), loss, self.round)
        embedding = head_of(network)
        site.keep.save("embedding", self.round, embedding.tensors())
        head = nearest_prototype(embedding, self.prototypes)
        Own(backbone=tensors_of(network.backbone), head=head).save(site, self.round)
        # The hub learns this network in the end, so a label of few patients must not count even under masks.
        patients = patients_by_label(plan, samples).tolist()
        shared = [sample for sample in samples if patients[sample.entry.label] >= MIN_CELL]
        return LabelSums.of(plan, shared, embedding.logits(seen_by(network.backbone, site).features(shared)))

    def blank(self, plan: RunPlan) -> LabelSums:
        return LabelSums.of(plan, [], torch.empty(0, anchors(len(plan.task.labels)).shape[1]))

    def _embedding(self, site: Site) -> Head:
        if kept := site.keep.load("embedding", self.round):
            return Head.from_tensors(kept)
        name, samples = own_architecture(site.plan, site.hospital), training_samples(site)
        features = site.under(site.pretrained(name)).features(samples)
        return self.landmarks[name].first_embedding(features, labels_of(samples), site.plan.seed)


class EvaluateOwn(Request):
    """Each hospital scores its held-out patients with its own model, for the run's curve."""

    name = "evaluate-own"
    activity = "Evaluating on held-out patients"

    round: int

    def respond(self, site: Site) -> Summary:
        own, samples = Own.load(site, self.round + 1), site.in_folds(HELD_OUT)
        # A hospital that has just joined has no model yet, and the total must not describe a handful.
        if own.head is None or count_patients(samples) < MIN_CELL:
            return self.blank(site.plan)
        return _summary(
            site.plan, samples, own.head.logits(seen_by(own.module(site), site).features(samples))
        )

    def blank(self, plan: RunPlan) -> Summary:
        return _summary(plan, [], torch.empty(0, len(plan.task.labels)))


def _summary(plan: RunPlan, samples: Sequence[Sample], logits: Tensor) -> Summary:
    return Scored.of(plan.task, logits, labels_of(samples), [sample.patient for sample in samples]).summary()


class PrototypeMemory(Memory):
    prototypes: Tensor
    landmarks: dict[str, Landmarks] = {}


class FedProto(Strategy):
    memory = PrototypeMemory

    def begin(self, pretrained: Tensors) -> Step:
        memory = PrototypeMemory(prototypes=anchors(len(self.plan.task.labels)))
        return self._next(Step(PREPARATION, Census(), pretrained, memory))

    def advance(self, step: Step, total: Message) -> Step | Result:
        request, memory = step.request, step.memory
        assert isinstance(memory, PrototypeMemory)
        match request, total:
            case _, CensusUpdate() as census:
                spread = head_spread(request.view.of_plan(self.plan), census.features)
                cohort = census.counts.cohort(self.plan)
                return step.then(SumFeatures(view=request.view, spread=spread), cohort=cohort)
            case SumFeatures(spread=spread), LabelSums() as sums:
                if not sums.images.all():
                    raise ConferraError("A label has lost all its training patients since the run began.")
                found = Landmarks(spread=spread, means=(sums.sums / sums.images).float())
                return self._next(
                    step.then(request, landmarks=memory.landmarks | {str(request.view.architecture): found})
                )
            case TrainToPrototypes(), LabelSums() as sums:
                return step.then(EvaluateOwn(round=step.round), prototypes=sums.means(memory.prototypes))
        return self._next(step) if step.round < self.plan.rounds else Result(shared=None)

    def _next(self, step: Step) -> Step:
        """Prepare another architecture or, once all are, open a round."""
        memory = step.memory
        assert isinstance(memory, PrototypeMemory)
        for name in self.plan.local_architectures:
            if name not in memory.landmarks:
                return step.then(Census(view=View(architecture=name)))
        number = step.round + 1
        request = TrainToPrototypes(
            round=number,
            class_weights=class_weights(step.cohort),
            prototypes=memory.prototypes,
            landmarks=memory.landmarks,
        )
        return replace(step, round=number, request=request)
