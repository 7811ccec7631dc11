"""Metrics from a summary."""

from statistics import fmean

from torch import Tensor

from federation.evaluation.figures import Figures
from federation.evaluation.summary import Summary


def figures(summary: Summary) -> Figures:
    images = int(summary.confusion.sum())
    return Figures(
        loss=float(summary.loss) / images,
        accuracy=int(summary.confusion.trace()) / images,
        auc=mean_auc(summary),
    )


def mean_auc(summary: Summary) -> float | None:
    """Each label against the rest, averaged over the labels that occur."""
    areas = []
    for label in range(len(summary.scores)):
        positives = summary.scores[label, label]
        negatives = summary.scores[:, label].sum(0) - positives
        if positives.any() and negatives.any():
            areas.append(binned_auc(positives, negatives))
    return fmean(areas) if areas else None


def binned_auc(positives: Tensor, negatives: Tensor) -> float:
    """A positive and a negative in one bin count as a tie."""
    beaten = negatives.cumsum(0) - negatives.double() / 2
    return float((positives * beaten).sum() / (positives.sum() * negatives.sum()))


def calibration_error(summary: Summary) -> float:
    """The expected calibration error of the likeliest label, over ten equal bins."""
    return float(summary.calibration_gaps.abs().sum() / summary.confusion.sum())
