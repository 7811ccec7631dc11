"""From calibrated probabilities to a verdict, or to the labels that are still in play."""

import math
from collections.abc import Sequence

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from federation.data.tasks import Task
from federation.evaluation.summary import SCORE_EDGES, Summary, lower_edge

COVERAGE = 0.95
TARGET_SENSITIVITY = 0.95
#: A miss counts as at least three false alarms, however well the labels separate.
HIGHEST_THRESHOLD = 0.25
#: No verdict is given with less probability than this.
LEAST_CONFIDENCE = 0.9
#: Held-out verdicts must be right this often, so that new patients' still reach 95%.
HELD_OUT_PRECISION = 0.975
#: Fewer right verdicts than this say too little about that precision.
LEAST_VERDICTS = 10
#: A finding must score as high as this share of the true ones did. Where labels separate cleanly, healthy
#: patients from a slightly different source land in the gap between them, at what looks like 90 to 99%.
TYPICAL_SHARE = 0.9


class DecisionRule(BaseModel):
    model_config = ConfigDict(frozen=True)

    #: An image is called abnormal when its abnormal labels have this much probability together.
    threshold: float
    #: None where privacy noise hides it.
    sensitivity: float | None
    #: None for a task whose labels are all abnormal.
    specificity: float | None
    #: A label stays in play with at least this probability (Mondrian conformal prediction).
    in_play_from: tuple[float, ...]
    #: For each label, the probability that a verdict needs; None if none was right often enough.
    verdict_from: tuple[float | None, ...]

    @classmethod
    def fit(cls, task: Task, held_out: Summary) -> "DecisionRule":
        normal, abnormal = held_out.abnormal_scores
        highest = int(torch.bucketize(HIGHEST_THRESHOLD, SCORE_EDGES))
        first_called = min(_covering_bin(abnormal, TARGET_SENSITIVITY), highest)
        return cls(
            threshold=lower_edge(first_called),
            sensitivity=float(abnormal[first_called:].sum() / abnormal.sum()),
            specificity=float(normal[:first_called].sum() / normal.sum()) if normal.any() else None,
            in_play_from=tuple(
                min(lower_edge(_covering_bin(held_out.scores[label, label], COVERAGE)), 1 - LEAST_CONFIDENCE)
                for label in range(len(held_out.scores))
            ),
            verdict_from=tuple(
                _trusted_confidence(held_out.scores, index, label in task.abnormal)
                for index, label in enumerate(task.labels)
            ),
        )

    def in_play(self, probabilities: Sequence[float]) -> list[int]:
        """The labels that cannot be ruled out, likeliest first."""
        ranked = sorted(range(len(probabilities)), key=lambda label: -probabilities[label])
        return [
            label
            for label in ranked
            if label == ranked[0] or probabilities[label] >= self.in_play_from[label]
        ]

    def leaning(self, task: Task, probabilities: Sequence[float]) -> int:
        """The likeliest label on the side of the operating threshold that the image falls on."""
        is_abnormal = [label in task.abnormal for label in task.labels]
        called = (
            sum(p for p, abnormal in zip(probabilities, is_abnormal, strict=True) if abnormal)
            >= self.threshold
        )
        return max(
            range(len(probabilities)), key=lambda label: (is_abnormal[label] == called, probabilities[label])
        )

    def verdict(self, task: Task, probabilities: Sequence[float]) -> int | None:
        label = self.leaning(task, probabilities)
        needed = self.verdict_from[label]
        confident = needed is not None and probabilities[label] >= needed
        return label if confident and self.in_play(probabilities) == [label] else None


def _covering_bin(histogram: Tensor, coverage: float) -> int:
    """The highest bin from which a new score of this kind is expected with the given coverage."""
    rank = math.floor(round((1 - coverage) * (int(histogram.sum()) + 1), 9))
    return int(torch.searchsorted(histogram.cumsum(0), rank))


def _trusted_confidence(scores: Tensor, label: int, is_abnormal: bool) -> float | None:
    """The least probability from which calling this label was right often enough."""
    called = scores[:, label].flip(1).cumsum(1).flip(1)
    right, everything = called[label], called.sum(0)
    typical = _covering_bin(scores[label, label], TYPICAL_SHARE) if is_abnormal else 0
    for index in range(max(typical, int(torch.bucketize(LEAST_CONFIDENCE, SCORE_EDGES))), len(right)):
        if right[index] >= max(LEAST_VERDICTS, HELD_OUT_PRECISION * int(everything[index])):
            return max(lower_edge(index), LEAST_CONFIDENCE)
    return None
