"""Calibration, gate, decision rule and evidence from a few noisy counts of the held-out patients.

Where noise leaves doubt, the rule errs towards giving no verdict.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import TRAINED_SHARE
from federation.evaluation.metrics import binned_auc
from federation.evaluation.summary import abnormal_mask
from federation.messages import Tensors
from federation.models.card import Calibration, Card, Cohort, Evidence
from federation.models.decision import LEAST_VERDICTS, TARGET_SENSITIVITY, DecisionRule
from federation.models.gate import WRONG_KIND, Gate, distances
from federation.models.network import Head, Spread
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.plan import RunPlan
from federation.privacy.budget import Shares
from federation.strategies.private.sums import AFTER_SURVEY, NoisyRequest, NoisySums, lengths
from federation.strategies.private.survey import as_report, from_report

TEMPERATURES = 2 ** torch.linspace(0, 5, 8)
CALIBRATION_SHARE = 0.15
#: The confidences from which a verdict might be given.
VERDICT_LEVELS = torch.tensor([0.95, 0.99], dtype=torch.float64)
ABNORMAL_EDGES = torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95], dtype=torch.float64)
#: Verdicts must be right this often even with one deviation of noise counted against them.
PRECISION = 0.95
#: With more noise than this in its mean, in deviations, the gate cannot vouch for an image.
MOST_BLUR = 0.6
#: As a multiple of the typical held-out distance.
UNFAMILIAR_FROM = 1.3
_WORST_LOSS = 4
_TYPICAL_REPORT = 0.1


class NoisyTemperature(NoisyRequest):
    name = "private-temperature"
    activity = "Calibrating on held-out patients"
    lengths = lengths(brier=1)

    head: Head
    offsets: Tensor

    def share_of_budget(self, plan: RunPlan) -> Shares:
        return Shares(trained=0, held_out=CALIBRATION_SHARE)

    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]:
        return {"brier": TEMPERATURES.shape}

    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        # The Brier score is bounded, and only its differences between temperatures matter.
        logits = self.head.logits(site.features(samples))[:, None] * TEMPERATURES[:, None] + self.offsets
        truth = functional.one_hot(labels_of(samples), len(self.offsets))[:, None]
        brier = (logits.double().softmax(2) - truth).square().sum(2) / 2
        return {"brier": weights @ (brier - brier.mean(1, keepdim=True)).renorm(2, 0, 1)}

    def calibrated(self, plan: RunPlan, total: NoisySums) -> Head:
        """With the mean of the temperatures that noise cannot tell from the best."""
        weights = (-total.sums["brier"] / self.noise_in(plan, total, "brier")).softmax(0)
        return self.head.scaled(float((weights * TEMPERATURES.log()).sum().exp()), self.offsets)


class NoisyEvaluate(NoisyRequest):
    name = "private-evaluate"
    activity = "Evaluating on held-out patients"
    lengths = lengths(outcomes=2, confusion=1, verdicts=3, abnormal=2, distances=2, fit=1)

    head: Head
    gate: Spread

    def share_of_budget(self, plan: RunPlan) -> Shares:
        return Shares(trained=0, held_out=AFTER_SURVEY - CALIBRATION_SHARE)

    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]:
        labels = len(plan.task.labels)
        return {
            # Wrong or right: two cells gather less noise than the confusion's many.
            "outcomes": (2,),
            "confusion": (labels, labels),
            # Likeliest label x wrong or right x level of confidence, the first being too low.
            "verdicts": (labels, 2, len(VERDICT_LEVELS) + 1),
            "abnormal": (2, len(ABNORMAL_EDGES) + 1),
            "distances": (2,),
            # Loss; then right less confidence, at each level.
            "fit": (len(VERDICT_LEVELS) + 2,),
        }

    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        features, labels, abnormal = site.features(samples), labels_of(samples), abnormal_mask(site.plan.task)
        logits = self.head.logits(features).double()
        confidence, likeliest = logits.softmax(1).max(1)
        right, level = (likeliest == labels).long(), torch.bucketize(confidence, VERDICT_LEVELS)
        suspicion = torch.bucketize(logits.softmax(1)[:, abnormal].sum(1), ABNORMAL_EDGES)
        loss = (functional.cross_entropy(logits, labels, reduction="none") / _WORST_LOSS).clamp(max=1)
        gaps = functional.one_hot(level, len(VERDICT_LEVELS) + 1) * (right - confidence)[:, None]
        far = distances(features, self.gate, site.backbone.module.architecture)
        sums = self.blank(site.plan).sums
        sums["outcomes"].index_put_((right,), weights, accumulate=True)
        sums["confusion"].index_put_((labels, likeliest), weights, accumulate=True)
        sums["verdicts"].index_put_((likeliest, right, level), weights, accumulate=True)
        sums["abnormal"].index_put_((abnormal[labels].long(), suspicion), weights, accumulate=True)
        return sums | {
            "distances": weights @ as_report(far) / math.sqrt(2),
            "fit": weights @ torch.cat([loss[:, None], gaps], dim=1) / math.sqrt(2),
        }

    def card(self, plan: RunPlan, total: NoisySums, cohort: Cohort, blur: float) -> Card:
        wrong, right = total.sums["outcomes"].clamp(min=1).tolist()
        patients = max(wrong + right, (1 - TRAINED_SHARE) * cohort.patients / 2)
        # The survey has already made the typical distance about 1, and a noisy report moves that little.
        doubt = self.noise_in(plan, total, "distances") * math.sqrt(2) / patients / _TYPICAL_REPORT
        source, kind = from_report(
            total.sums["distances"] * math.sqrt(2) / patients / (1 + doubt**2)
        ).tolist()
        loss, *gaps = (total.sums["fit"] * math.sqrt(2) / patients).tolist()
        confusion, (normal, abnormal) = total.sums["confusion"], total.sums["abnormal"].clamp(min=1e-9)
        # Figures that are mostly noise are left out.
        measurable = bool(min(normal.sum(), abnormal.sum()) > 10 * self.noise_in(plan, total, "abnormal"))
        return Card(
            plan=plan,
            cohort=cohort,
            calibration=Calibration(expected_error=min(sum(map(abs, gaps)), 1) if measurable else None),
            decision=self._rule(plan, total, measurable, vouched=blur <= MOST_BLUR),
            gate=Gate(
                unfamiliar_from=UNFAMILIAR_FROM * source,
                wrong_kind_from=WRONG_KIND[plan.task.modality] * kind,
            ),
            evidence=Evidence(
                loss=max(loss * _WORST_LOSS, 0),
                accuracy=right / (wrong + right),
                auc=min(binned_auc(abnormal, normal), 1) if measurable else None,
                patients=round(patients),
                confusion=tuple(map(tuple, confusion.round().clamp(min=0).long().tolist())),
                count_margin=2 * self.noise_in(plan, total, "confusion"),
                accuracy_margin=min(2 * self.noise_in(plan, total, "outcomes") / patients, 1),
            ),
        )

    def _rule(self, plan: RunPlan, total: NoisySums, measurable: bool, vouched: bool) -> DecisionRule:
        normal, abnormal = total.sums["abnormal"].clamp(min=1e-9)
        first_called = 2 if measurable and abnormal[2:].sum() >= TARGET_SENSITIVITY * abnormal.sum() else 1
        noise, labels = self.noise_in(plan, total, "verdicts"), len(plan.task.labels)
        return DecisionRule(
            threshold=float(ABNORMAL_EDGES[first_called - 1]),
            sensitivity=float(abnormal[first_called:].sum() / abnormal.sum()) if measurable else None,
            specificity=float(normal[:first_called].sum() / normal.sum()) if measurable else None,
            in_play_from=(1 - float(VERDICT_LEVELS[0]),) * labels,
            verdict_from=tuple(
                _trusted(calls, noise) if vouched else None for calls in total.sums["verdicts"]
            ),
        )


def _trusted(calls: Tensor, noise: float) -> float | None:
    for level, confidence in enumerate(VERDICT_LEVELS.tolist(), start=1):
        wrong, right = calls[:, level:].sum(1).tolist()
        wrong = max(wrong, 0) + noise * math.sqrt(calls.shape[1] - level)
        if right >= max(LEAST_VERDICTS, PRECISION * (right + wrong)):
            return confidence
    return None
