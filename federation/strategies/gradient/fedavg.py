"""Federated averaging (McMahan et al. 2017), with Adam at the nodes and a class-weighted loss.

Only parameters are trained and averaged; buffers such as BatchNorm statistics stay as pretrained.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from federation.data.splits import HELD_OUT
from federation.errors import ConferraError
from federation.evaluation.averages import Averages
from federation.evaluation.figures import Figures
from federation.evaluation.metrics import figures
from federation.evaluation.summary import Summary
from federation.messages import Message, Tensors
from federation.models.architectures import Backbone, best_device
from federation.models.network import Head, Network
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import MIN_PATIENTS, RunPlan
from federation.strategies import analytic, assessment, calibration
from federation.strategies.base import Request, Result, Step, Strategy
from federation.strategies.census import (
    Census,
    CensusUpdate,
    class_weights,
    head_spread,
    log_prevalence,
)
from federation.strategies.gradient.grid import MOST_NARROW_HOSPITALS, Grid
from federation.strategies.gradient.sampled import SampledEvaluate
from federation.strategies.gradient.training import (
    EDGE_PIXELS_AT_ONCE,
    Loss,
    balanced,
    fit,
    learning_rate,
    parameter_groups,
    parameters_of,
    training_samples,
    weighted_loss,
)

#: Round 0 comes before any gradient step: it prepares the head and measures it.
PREPARATION = 0
#: No step of Adam, with its default betas, is longer than this many learning rates.
LONGEST_STEP = 7.3
#: A hospital that joins late may have this many times the images that the run began with.
ROOM_TO_GROW = 4


class Changes(Message):
    """Each parameter's change, multiplied by the number of images that it was trained on."""

    images: Tensor
    backbone: Tensors
    weight: Tensor
    bias: Tensor

    def mean(self) -> Tensors:
        return dict(self.means())

    def means(self) -> Iterator[tuple[str, Tensor]]:
        """One at a time, which spares the hub a whole model's memory."""
        sums = self.backbone | {"weight": self.weight, "bias": self.bias}
        return ((name, each / self.images) for name, each in sums.items())


class Train(Request):
    name = "train"
    activity = "Training"
    tolerates_dropouts = True

    round: int
    head: Head
    class_weights: Tensor
    #: Of all hospitals.
    images: int
    hospitals: int = 1
    #: Compressed updates take 16 bits a weight, not 8.
    is_wide: bool = False

    @classmethod
    def of(cls, step: Step, **more: Any) -> Self:
        cohort = step.cohort
        return cls(
            round=step.round,
            head=step.head,
            class_weights=class_weights(cohort),
            images=cohort.images,
            hospitals=cohort.hospitals,
            is_wide=cls.summable and (step.memory.wide_updates or cohort.hospitals > MOST_NARROW_HOSPITALS),
            **more,
        )

    def share_asked(self, plan: RunPlan) -> float:
        return plan.fraction

    def task_loss(self, logits: Tensor, batch: Sequence[Sample]) -> Tensor:
        return weighted_loss(logits, batch, self.class_weights)

    def penalty(self, plan: RunPlan, parameters: list[Tensor], start: list[Tensor]) -> Tensor | float:
        return 0

    def respond(self, site: Site) -> Message:
        site, weights = balanced(site, self.class_weights, self.round)
        if not training_samples(site):
            return self.blank(site.plan)
        update = self.model_copy(update={"class_weights": weights}).update(site)
        return self._compressed(site, update) if site.plan.is_compressed else update

    def grid(self, plan: RunPlan) -> Grid:
        # Adam moves a weight by about a learning rate a step at most. Masks hide the largest hospital's
        # size, so it is taken to lie midway, in ratio, between an even share and all the images.
        steps = plan.local_epochs * math.ceil(self.images / math.sqrt(self.hospitals) / plan.batch_size)
        return Grid(learning_rate(plan) * steps, self.images if self.summable else 1, self.is_wide)

    def _compressed(self, site: Site, update: Message) -> Changes:
        assert isinstance(update, Changes)
        if not self.summable:
            # Each hospital has one vote, so a small one needs as fine a scale as a large one.
            mean = {name: each / update.images for name, each in update.tensors().items()}
            update = Changes.from_tensors(mean | {"images": torch.tensor(1)})
        seed = f"{site.plan.seed}/{self.round}/{site.hospital}"
        rounded = self.grid(site.plan).rounded(update.backbone, int(update.images), seed)
        return update.model_copy(update={"backbone": rounded})

    def update(self, site: Site) -> Message:
        """From a hospital with enough patients, whose images and class weights balance the labels."""
        network = self.trainable(site)
        at_once = (
            EDGE_PIXELS_AT_ONCE // site.plan.pixels**2 if network.backbone.architecture.is_int8 else None
        )
        fit(site, parameter_groups(site.plan, network), self.loss(site, network), self.round, at_once=at_once)
        return self.changes(site, network, len(training_samples(site)))

    def received(self, site: Site) -> Network:
        return Network(site.backbone.module, self.head).to(best_device())

    def trainable(self, site: Site) -> Network:
        return copy.deepcopy(self.received(site)).requires_grad_(True)

    def loss(self, site: Site, network: Network) -> Loss:
        parameters: list[Tensor] = list(network.parameters())
        start: list[Tensor] = list(self.received(site).parameters())

        def loss(batch: Sequence[Sample]) -> Tensor:
            logits = network(site.images(batch))
            return self.task_loss(logits, batch) + self.penalty(site.plan, parameters, start)

        return loss

    def changes(self, site: Site, network: Network, images: int) -> Changes:
        start = parameters_of(self.received(site))
        moved = {
            name: (trained.detach() - start[name]).mul_(images).cpu()
            for name, trained in parameters_of(network).items()
        }
        weight, bias = moved.pop("weight"), moved.pop("bias")
        return Changes(images=torch.tensor(images), backbone=moved, weight=weight, bias=bias)

    def blank(self, plan: RunPlan) -> Changes:
        shapes = Backbone.parameter_shapes(plan.architecture)
        return Changes(
            images=torch.tensor(0),
            backbone=self.grid(plan).zeros(shapes)
            if plan.is_compressed
            else {name: torch.zeros(shape) for name, shape in shapes.items()},
            weight=torch.zeros_like(self.head.weight),
            bias=torch.zeros_like(self.head.bias),
        )

    def bounds(self, plan: RunPlan, hospitals: int) -> dict[str, float]:
        images = ROOM_TO_GROW * self.images
        steps = plan.local_epochs * math.ceil(images / plan.batch_size)
        return {"backbone": LONGEST_STEP * learning_rate(plan) * steps * images}


class FedAvg(Strategy):
    train: type[Train] = Train

    def begin(self, pretrained: Tensors) -> Step:
        return Step(round=PREPARATION, request=Census(), backbone=pretrained, memory=self.memory())

    def advance(self, step: Step, total: Message) -> Step | Result:
        if step.memory.finishing:
            return self._finish(step, total)
        match total:
            case CensusUpdate() if self.plan.warm_start:
                return analytic.ask_for_moments(self.plan, step, total)
            case CensusUpdate():
                return self._train(self._with_blank_head(step, total))
            case analytic.MomentsUpdate():
                return analytic.solve(self.plan, step, total)
            case calibration.TemperatureLosses():
                return self._evaluate(self._with_analytic_head(step, total))
            case Summary():
                # Better to fail early. Later on, a hospital that is away for a round is no reason to.
                if not step.memory.held_out_losses:
                    assessment.check_held_out(self.plan, total)
                # Everyone's loss is no yardstick for those of samples of the hospitals.
                comparable = total.patients >= MIN_PATIENTS and self.plan.evaluation_fraction == 1
                return self._after_evaluation(step, figures(total) if comparable else None)
            case Averages():
                return self._after_evaluation(step, total.figures())
        return self.aggregate(step, total)

    def open_round(self, step: Step) -> Step:
        """Sets the first request of a round."""
        return step.then(self.train.of(step))

    def aggregate(self, step: Step, total: Message) -> Step:
        """From the answers to one of the round's training requests."""
        assert isinstance(total, Changes)
        return self._evaluate(averaged(step, total))

    def _after_evaluation(self, step: Step, held_out: Figures | None) -> Step:
        losses = step.memory.held_out_losses + ((held_out.loss,) if held_out else ())
        if step.round >= self.plan.rounds or has_converged(losses, self.plan.patience):
            # The backbone has changed, so the gate needs new feature sums.
            return step.then(Census(), finishing=True)
        return self._train(step.then(step.request, held_out_losses=losses))

    def _with_blank_head(self, step: Step, total: CensusUpdate) -> Step:
        head = Head.blank(head_spread(self.plan, total.features), len(self.plan.task.labels))
        return step.then(
            step.request, cohort=total.counts.cohort(self.plan), features=total.features, head=head
        )

    def _with_analytic_head(self, step: Step, total: calibration.TemperatureLosses) -> Step:
        # The head that never saw the held-out fold; one trained on everyone would flatter every later figure.
        assert isinstance(step.request, calibration.ChooseTemperature)
        candidate, temperature = calibration.best_candidate(total)
        return step.then(
            step.request, head=step.request.heads.pick(candidate).pick(HELD_OUT[0]).scaled(temperature)
        )

    def _train(self, step: Step) -> Step:
        return self.open_round(replace(step, round=step.round + 1))

    def _evaluate(self, step: Step) -> Step:
        head = step.head.scaled(1, log_prevalence(step.cohort)).pick(None)
        request = assessment.evaluate(step, head, HELD_OUT)
        if self.plan.evaluation_fraction < 1 and step.round > PREPARATION:
            return step.then(SampledEvaluate(evaluation=request))
        return step.then(request)

    def _finish(self, step: Step, total: Message) -> Step | Result:
        if not isinstance(total, CensusUpdate):
            return assessment.advance(self.plan, step, total)
        # The card counts a hospital that joined late, and one that trained and then left.
        joined = total.counts.patients > step.cohort.patients
        cohort = total.counts.cohort(self.plan) if joined else step.cohort
        step = step.then(step.request, cohort=cohort, features=total.features, head=step.head.pick(None))
        return step.then(calibration.choose_temperature(step, step.head.pick(None), HELD_OUT))


def model_of(step: Step) -> Tensors:
    return step.backbone | {"weight": step.head.weight, "bias": step.head.bias}


def with_parameters(step: Step, parameters: Tensors) -> Step:
    """Takes any of them, named as by `model_of`."""
    if not all(torch.stack(each.aminmax()).isfinite().all() for each in parameters.values()):
        raise ConferraError("Training diverged. Start a run with a lower learning rate.")
    model = model_of(step) | parameters
    head = step.head.with_layer(model.pop("weight"), model.pop("bias"))
    return replace(step.then(step.request, head=head), backbone=model)


def moved(step: Step, changes: Iterable[tuple[str, Tensor]]) -> Step:
    model = model_of(step)
    return with_parameters(
        step, {name: (model[name] + change).to(model[name].dtype) for name, change in changes}
    )


def averaged(step: Step, total: Changes) -> Step:
    return moved(step, total.means()) if total.images else step


def has_converged(losses: tuple[float, ...], patience: int | None) -> bool:
    if patience is None or not losses:
        return False
    return len(losses) - 1 - losses.index(min(losses)) >= patience
