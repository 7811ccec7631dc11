"""What a hospital tells of its own held-out patients, beside its masked update.

Figures of all its patients are rounded. Counts would let the hub subtract its way to a small hospital, so
they are of a thinned set.
"""

import zlib
from base64 import b85decode, b85encode
from collections.abc import Sequence
from statistics import stdev
from typing import Annotated, Any

import torch
from pydantic import Field, field_serializer, field_validator
from torch import Tensor

from federation.data.variables import MAX_VARIABLES
from federation.evaluation.comparison import Gains, area_by_patient, compare
from federation.evaluation.detection import OVERLAPS, DetectionFigures
from federation.evaluation.estimates import Count, Record, Share
from federation.evaluation.figures import Figures
from federation.evaluation.groups import OwnBreakdown, own_breakdowns
from federation.evaluation.histogram import COARSE_EDGES, Histogram, coarse_counts
from federation.evaluation.roc import Area
from federation.evaluation.scored import Scored
from federation.evaluation.thinning import TYPICALLY_LEFT_OUT, thinned
from federation.node.samples import Sample
from federation.plan import MIN_PATIENTS

#: More might not fit in an HTTP header.
MOST_LABELS = 16
MOST_RIVALS = 10
#: Several times the largest Detail.
_MOST_UNPACKED = 2**16

ScoresKey = Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]


class Row(Record):
    """The images of one true label."""

    patients: Count = Field(ge=MIN_PATIENTS)
    #: By likeliest label.
    images: tuple[Count, ...] = Field(max_length=MOST_LABELS)

    @property
    def weight(self) -> float:
        return _weight(self.patients)


class BoxFigures(Record, DetectionFigures):
    """With the bounds that a node's word needs."""

    overlap: Share
    precision: Share
    recall: Share
    f1: Share
    mean_average_precision: Share


class Detail(Record):
    """A part is None where it would describe too few patients."""

    #: That of the version's card.
    scores_key: ScoresKey
    area: Area | None = None
    #: The standard deviation of the AUC between the folds.
    fold_deviation: Share | None = None
    adversary: Share | None = None
    confusion: Annotated[tuple[Row | None, ...], Field(max_length=MOST_LABELS)] = ()
    histogram: Histogram | None = None
    #: One for each of the task's variables.
    breakdowns: tuple[OwnBreakdown, ...] = Field(default=(), max_length=MAX_VARIABLES)
    #: Of a detector, at its threshold.
    boxes: tuple[BoxFigures, ...] = Field(default=(), max_length=len(OVERLAPS))
    #: The model that this hospital would have trained alone, and the run's model against it.
    alone: Figures | None = None
    against_alone: Gains | None = None
    #: The run's model against earlier versions, by their `scores_key`.
    against_rivals: dict[ScoresKey, Gains] = Field(default={}, max_length=MOST_RIVALS)


class OwnFigures(Figures):
    #: Only from the evaluation that ends a run.
    detail: Detail | None = None

    @field_serializer("detail", when_used="json-unless-none")
    def _pack(self, detail: Detail) -> str:
        """As JSON this is a header, of which a proxy may allow only 4 KB."""
        return b85encode(zlib.compress(detail.model_dump_json(exclude_defaults=True).encode(), 9)).decode()

    @field_validator("detail", mode="before")
    @classmethod
    def _unpack(cls, detail: Any) -> Any:
        if not isinstance(detail, str):
            return detail
        try:
            return Detail.model_validate_json(
                zlib.decompressobj().decompress(b85decode(detail), _MOST_UNPACKED)
            )
        except zlib.error as error:
            raise ValueError("It is not compressed with zlib.") from error


def rounded(exact: Figures) -> Figures:
    """So that the total less the large hospitals' figures does not give a small one's."""
    return Figures.model_validate({name: value and round(value, 2) for name, value in exact})


def fit_to_tell(exact: Figures, detail: Detail) -> Figures:
    """Rounded, and with no AUC where a side is so small that it would be the rank of a patient or two."""
    return rounded(exact if detail.area else exact.model_copy(update={"auc": None}))


def detail_of(key: str, scored: Scored, samples: Sequence[Sample], folds: Sequence[Figures]) -> Detail:
    areas = [fold.auc for fold in folds if fold.auc is not None]
    area = area_by_patient(scored)
    confusion, histogram = _counts(scored, samples)
    return Detail(
        scores_key=key,
        area=area and area.blurred(),
        fold_deviation=round(stdev(areas), 2) if area and len(areas) == len(folds) > 1 else None,
        confusion=confusion if len(confusion) <= MOST_LABELS else (),
        histogram=histogram and histogram.rounded(3),
        breakdowns=own_breakdowns(scored, samples),
    )


def gains_over(scored: Scored, log_odds: Tensor) -> Gains | None:
    """Over another model, on the images for which its `log_odds` are not NaN."""
    shared = scored.pick(rows := log_odds.isfinite())
    exact = compare(shared.probabilities, log_odds[rows].sigmoid(), shared.positive, shared.patients.tolist())
    return exact and Gains(auc=exact.auc.blurred(), nri=exact.nri.blurred(), idi=exact.idi.blurred())


def _counts(scored: Scored, samples: Sequence[Sample]) -> tuple[tuple[Row | None, ...], Histogram | None]:
    labels = len(scored.task.labels)
    weights, rows = torch.zeros(len(samples), dtype=torch.float64), []
    for label in range(labels):
        whole = scored.labels == label
        [kept] = thinned(samples, whole, [whole])
        patients = len(scored.patients[kept].unique())
        images = scored.logits[kept].argmax(1).bincount(minlength=labels).tolist()
        is_enough = patients >= MIN_PATIENTS
        rows.append(Row(patients=patients, images=images[:MOST_LABELS]) if is_enough else None)
        weights[kept] = _weight(patients) if is_enough else 0
    told = scored.pick(weights > 0)
    counts = coarse_counts(told.probabilities, told.positive)
    if not counts.sum(1).all():
        return tuple(rows), None
    return tuple(rows), Histogram.of(
        counts, COARSE_EDGES, float(weights[scored.positive].sum() / weights.sum())
    )


def _weight(patients: int) -> float:
    """Thinning takes more of a rare label than of a common one; this puts the mix back, and tells nothing."""
    return 1 + TYPICALLY_LEFT_OUT / patients
