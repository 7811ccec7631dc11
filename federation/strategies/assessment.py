"""The phases that end every run: calibrate on held-out patients, then measure on them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.errors import ConferraError
from federation.evaluation.metrics import calibration_error, figures
from federation.evaluation.summary import Summary, summarise
from federation.messages import Message
from federation.models.bundle import Bundle, Weights
from federation.models.card import Calibration, Card, Cohort, Evidence
from federation.models.decision import DecisionRule
from federation.models.gate import Gate, distances
from federation.models.network import Head, Spread
from federation.node.archive import Sample
from federation.node.site import Site, count_patients, labels_of
from federation.plan import MIN_PATIENTS, RunPlan
from federation.strategies.base import Request, Step
from federation.strategies.census import overall_spread, spreads_without_each_fold

TEMPERATURES = torch.logspace(-1, 2.5, 85, dtype=torch.float64)


def log_prevalence(cohort: Cohort) -> Tensor:
    """Heads are trained as if all labels were equally common; this puts the real mix back."""
    return torch.tensor(cohort.prevalence).log()


class CalibrationLosses(Message):
    images: Tensor
    #: Candidate x temperature.
    losses: Tensor


class Calibrate(Request):
    name = "calibrate"
    activity = "Calibrating on held-out patients"

    folds: tuple[int, ...]
    #: Candidate x fold; each head was trained without its fold.
    heads: Head
    offsets: Tensor
    #: Platt's soft targets, which keep a perfect held-out score from driving confidence to 100%.
    smoothing: float

    def respond(self, site: Site) -> CalibrationLosses:
        samples = site.in_folds(self.folds)
        features, labels = site.features(samples), labels_of(samples)
        losses = []
        for candidate in range(len(self.heads.weight)):
            scores = _held_out_scores(self.heads.pick(candidate), self.folds, samples, features).double()
            logits = scores[:, :, None] * TEMPERATURES + self.offsets[:, None]
            targets = labels[:, None].expand(-1, len(TEMPERATURES))
            losses.append(
                functional.cross_entropy(
                    logits, targets, reduction="none", label_smoothing=self.smoothing
                ).sum(0)
            )
        return CalibrationLosses(images=torch.tensor(len(samples)), losses=torch.stack(losses))

    def blank(self, plan: RunPlan) -> CalibrationLosses:
        losses = torch.zeros(len(self.heads.weight), len(TEMPERATURES), dtype=torch.float64)
        return CalibrationLosses(images=torch.tensor(0), losses=losses)


class Evaluate(Request):
    name = "evaluate"
    activity = "Evaluating on held-out patients"

    folds: tuple[int, ...]
    #: One calibrated head, and one spread for the gate, for each of `folds`.
    heads: Head
    gates: Spread

    def respond(self, site: Site) -> Summary:
        samples = [sample for fold in self.folds for sample in site.in_folds([fold])]
        features = site.features(samples)
        gates = self.gates.pick(torch.tensor([self.folds.index(s.fold) for s in samples], dtype=torch.int64))
        return summarise(
            site.plan.task,
            _held_out_scores(self.heads, self.folds, samples, features),
            labels_of(samples),
            distances(features, gates, site.backbone.module.architecture),
            count_patients(samples),
        )

    def blank(self, plan: RunPlan) -> Summary:
        return summarise(
            plan.task, torch.empty(0, len(plan.task.labels)), labels_of([]), torch.empty(0, 2), 0
        )


def _held_out_scores(
    heads: Head, folds: tuple[int, ...], samples: Sequence[Sample], features: Tensor
) -> Tensor:
    scores = torch.einsum("nd,fkd->nfk", heads.spread.standardise(features), heads.weight) + heads.bias
    return scores[range(len(samples)), [folds.index(sample.fold) for sample in samples]]


def calibrate(step: Step, heads: Head, folds: tuple[int, ...]) -> Calibrate:
    held_out = int(step.features.images[list(folds)].sum())
    return Calibrate(
        folds=folds, heads=heads, offsets=log_prevalence(step.cohort), smoothing=2 / (held_out + 2)
    )


def best_candidate(total: CalibrationLosses) -> tuple[int, float]:
    """The candidate with the least held-out loss, and the temperature at which it had it."""
    candidate, temperature = divmod(int(total.losses.argmin()), len(TEMPERATURES))
    return candidate, float(TEMPERATURES[temperature])


def evaluate(step: Step, heads: Head, folds: tuple[int, ...], temperature: float = 1) -> Evaluate:
    return Evaluate(
        folds=folds,
        heads=heads.scaled(temperature, log_prevalence(step.cohort)),
        gates=spreads_without_each_fold(step.features).pick(torch.tensor(folds)),
    )


def evaluate_best(step: Step, total: CalibrationLosses) -> Step:
    """After Calibrate: keep the best of the remembered heads, and measure its held-out twins."""
    assert isinstance(step.request, Calibrate)
    candidate, temperature = best_candidate(total)
    request = evaluate(step, step.request.heads.pick(candidate), step.request.folds, temperature)
    return step.then(request, head=step.head.pick(candidate), temperature=temperature)


def check_held_out(plan: RunPlan, summary: Summary) -> None:
    if summary.patients < MIN_PATIENTS:
        raise ConferraError(
            f"Fewer than {MIN_PATIENTS} patients were held out, too few to calibrate a model."
        )
    if not summary.abnormal_scores[1].any():
        raise ConferraError(
            f"No held-out patient is labelled {' or '.join(plan.task.abnormal)}, so sensitivity is unknown."
        )


def finish(plan: RunPlan, step: Step, summary: Summary) -> Bundle:
    check_held_out(plan, summary)
    temperature = step.memory.temperature
    card = Card(
        plan=plan,
        cohort=step.cohort,
        calibration=Calibration(temperature=temperature, expected_error=calibration_error(summary)),
        decision=DecisionRule.fit(summary),
        gate=Gate.fit(summary.distances, plan.task.modality),
        evidence=Evidence(
            **figures(summary).model_dump(),
            patients=int(summary.patients),
            confusion=tuple(map(tuple, summary.confusion.tolist())),
        ),
    )
    head = step.head.scaled(temperature, log_prevalence(step.cohort))
    return Bundle(card, Weights(backbone=step.backbone, head=head, gate=overall_spread(step.features)))
