"""One network fine-tuned on all findings at once, with a sigmoid for each, as in CheXNet.

Ridge heads start the training. After it they are fitted again, and calibrated finding by finding.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import HELD_OUT
from federation.messages import Message, Tensors
from federation.methods import StrategyName
from federation.models.network import Head
from federation.node.samples import Sample
from federation.plan import RunPlan
from federation.strategies.analytic import Analytic
from federation.strategies.base import Result, Step, Strategy
from federation.strategies.calibration import ChooseTemperature, choose_temperature
from federation.strategies.findings.each import EachFinding
from federation.strategies.gradient.fedavg import PREPARATION, Changes, averaged
from federation.strategies.gradient.fedprox import ProximalTrain


class FindingsTrain(ProximalTrain):
    """The head has a row for each finding. It is calibrated, so the loss needs no class weights."""

    name = "findings-train"

    def task_loss(self, logits: Tensor, batch: Sequence[Sample]) -> Tensor:
        present = [[index in sample.entry.findings for index in range(logits.shape[1])] for sample in batch]
        return functional.binary_cross_entropy_with_logits(logits, torch.tensor(present).to(logits))

    def penalty(self, plan: RunPlan, parameters: list[Tensor], start: list[Tensor]) -> Tensor:
        is_proximal = plan.strategy is StrategyName.FEDPROX
        return super().penalty(plan, parameters, start) if is_proximal else torch.tensor(0.0)


class HeldOutRidge(Analytic):
    """Never learns from the held-out fold, the only one that a fine-tuned backbone has not seen."""

    def advance(self, step: Step, total: Message) -> Step | Result:
        following = super().advance(step, total)
        if isinstance(following, Result) or not isinstance(following.request, ChooseTemperature):
            return following
        twins, folds = following.request.heads, list(HELD_OUT)
        twins = twins.with_layer(twins.weight[:, folds], twins.bias[:, folds])
        return following.then(
            choose_temperature(following, twins, HELD_OUT),
            head=twins.with_layer(twins.weight[:, 0], twins.bias[:, 0]),
        )


class JointFindings(Strategy):
    def __init__(self, plan: RunPlan, start: EachFinding, finish: EachFinding) -> None:
        super().__init__(plan)
        self._start, self._finish = start, finish

    def begin(self, pretrained: Tensors) -> Step:
        return replace(self._start.begin(pretrained), round=PREPARATION)

    def advance(self, step: Step, total: Message) -> Step | Result:
        if isinstance(total, Changes):
            step = averaged(step, total)
            if step.round < self.plan.rounds:
                return self._train(step)
            return replace(self._finish.begin(step.backbone), round=step.round)
        following = self._under_way(step).advance(step, total)
        if isinstance(following, Step):
            return replace(following, round=step.round)
        if step.round > PREPARATION:
            return following
        assert following.shared is not None
        head = _log_odds(following.shared.weights.heads)
        return self._train(replace(step.then(step.request, head=head), held={}))

    def welcome(self, step: Step) -> Step:
        if isinstance(step.request, FindingsTrain):
            return step
        return replace(self._under_way(step).welcome(step), round=step.round)

    farewell = welcome

    def _under_way(self, step: Step) -> EachFinding:
        return self._start if step.round == PREPARATION else self._finish

    def _train(self, step: Step) -> Step:
        number, weights = step.round + 1, torch.ones(len(self.plan.task.labels))
        request = FindingsTrain(
            round=number, head=step.head, class_weights=weights, images=step.cohort.images
        )
        return replace(step, round=number, request=request)


def _log_odds(heads: Sequence[Head]) -> Head:
    """The heads share their standardisation, since they learnt from the same images."""
    return heads[0].with_layer(
        torch.cat([head.weight.diff(dim=0) for head in heads]),
        torch.cat([head.bias.diff() for head in heads]),
    )
