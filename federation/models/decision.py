"""From calibrated probabilities to a verdict, or to the labels that are still in play."""

import math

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
NO_VERDICT = -1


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

    # These take probabilities along the last axis and never branch on them, so that a graph can hold them.

    def in_play(self, probabilities: Tensor) -> Tensor:
        """Whether each label cannot be ruled out."""
        is_likeliest = _only(probabilities.argmax(-1), probabilities)
        return is_likeliest | (probabilities >= probabilities.new_tensor(self.in_play_from))

    def leaning(self, task: Task, probabilities: Tensor) -> Tensor:
        """The likeliest label on the side of the operating threshold that the image falls on."""
        is_abnormal = torch.tensor([label in task.abnormal for label in task.labels])
        called = (probabilities * is_abnormal).sum(-1, keepdim=True) >= self.threshold
        return torch.where(is_abnormal == called, probabilities, probabilities - 2).argmax(-1)

    def verdict(self, task: Task, probabilities: Tensor) -> Tensor:
        """A label, or NO_VERDICT."""
        label = self.leaning(task, probabilities)
        needed = probabilities.new_tensor([math.inf if each is None else each for each in self.verdict_from])
        chosen = _only(label, probabilities)
        is_confident = (chosen & (probabilities >= needed)).any(-1)
        is_alone = (self.in_play(probabilities) == chosen).all(-1)
        return torch.where(is_confident & is_alone, label, NO_VERDICT)


def _only(label: Tensor, probabilities: Tensor) -> Tensor:
    return torch.arange(probabilities.shape[-1]) == label[..., None]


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
