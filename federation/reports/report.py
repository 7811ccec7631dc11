"""What an export says about one case, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from federation.models.opinion import Status
from federation.reports.findings import Call
from federation.reports.marks import Mark
from federation.reports.values import Given


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlay:
    title: str
    #: (H, W, 3) uint8: the heatmap blended over the picture.
    picture: np.ndarray
    #: A sentence that says what the colours mean.
    legend: str
    #: Evenly spaced "#rrggbb" stops, from the lowest value to the highest.
    colours: Sequence[str]
    faithfulness: str


class Ranked(NamedTuple):
    """A slice of a series or a cell of a field."""

    name: str
    #: The probability of all abnormal labels together.
    score: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    #: DICOM UIDs derive from this and `created`.
    case_id: str
    reference: str = ""
    task_title: str
    #: With a time zone.
    created: datetime
    model_version: str
    synthetic: bool = False
    #: The verdict, or why there is none.
    headline: str
    #: None for a series or a field, which has a ranking instead.
    status: Status | None
    label: str | None = None
    probabilities: Mapping[str, float] | None = None
    #: What is said of each label, if an image may have several.
    calls: Mapping[str, Call] = field(default_factory=dict)
    #: What a detector found in the picture, best first.
    marks: Sequence[Mark] = ()
    #: The clinical variables that the model reads.
    variables: Sequence[Given] = ()
    #: Sentences: whom the model was trained on, prevalence, threshold, caveats.
    notes: Sequence[str] = ()
    #: None until the clinician has answered.
    agrees: bool | None = None
    #: The findings that the clinician sees; None until they are recorded.
    diagnosis: Sequence[str] | None = None
    clinician_note: str = ""
    #: (H, W) or (H, W, 3) uint8, as shown.
    picture: np.ndarray
    #: The picture's file says that a name or the like is in its pixels.
    has_burned_in_text: bool = False
    overlays: Sequence[Overlay] = ()
    #: Most suspicious first. With a ranking, exports give no status, label or probabilities.
    ranking: Sequence[Ranked] = ()
    skipped: int = 0
