"""Reasons to decline an image that need no network: its tags, its size or a blank."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from federation.data.acquisition import View
from federation.data.tasks import Modality, Task
from federation.imaging.scan import Facts, Scan
from federation.imaging.spellings import body_part_in
from federation.models import looks

KIND_NAMES = {Modality.XRAY: "an X-ray", Modality.CT: "a CT slice", Modality.PAP: "a Pap smear image"}

MODALITY_CODES = {Modality.XRAY: {"CR", "DX", "RG"}, Modality.CT: {"CT"}, Modality.PAP: {"SM", "GM", "XC"}}
_CODES_THAT_SAY_NOTHING = {"", "OT", "SC"}
#: Terms that scanners use for one and the same examination.
_SAME_PARTS = {
    "THORAX": "CHEST",
    "LUNG": "CHEST",
    "NECKCHESTABDOMEN": "CHESTABDOMEN",
    "NECKCHESTABDPELV": "CHESTABDPELVIS",
}
_VIEWS = {
    "PA": View.PA,
    "AP": View.AP,
    **dict.fromkeys(("LL", "RL", "LAT", "LATERAL"), View.LATERAL),
    **dict.fromkeys(("LLO", "RLO", "OBLIQUE"), View.OBLIQUE),
    **dict.fromkeys(("LLD", "RLD", "DECUBITUS"), View.DECUBITUS),
}
#: Scanners write a nominal 5 mm as 5.0001, and 0.625 as 0.63.
_THICKNESS_SLACK_MM = 0.011


class Check(StrEnum):
    BURNED_IN_TEXT = "burned-in-text"
    MODALITY = "modality"
    SCOUT = "scout"
    BODY_PART = "body-part"
    VIEW = "view"
    PLANE = "plane"
    SLICE_THICKNESS = "slice-thickness"
    SIZE = "size"
    BLANK = "blank"
    CONTRAST = "contrast"
    NOISE = "noise"
    BLUR = "blur"
    UNIFORMITY = "uniformity"
    SATURATION = "saturation"


class Concern(NamedTuple):
    check: Check
    reason: str


def unsuitable(scan: Scan, picture: np.ndarray, task: Task) -> str | None:
    """Why this image is not one for the task, if its header or its prepared picture shows that."""
    return next((concern.reason for concern in unsuitabilities(scan, picture, task)), None)


def unsuitabilities(scan: Scan, picture: np.ndarray, task: Task) -> Iterator[Concern]:
    yield from _departures_from_protocol(scan.facts, task)
    if looks.is_too_small(min(scan.height, scan.width), task):
        yield Concern(Check.SIZE, looks.TOO_SMALL.format(width=scan.width, height=scan.height))
    if looks.is_blank(picture):
        yield Concern(Check.BLANK, looks.BLANK)


def _departures_from_protocol(facts: Facts, task: Task) -> Iterator[Concern]:
    """What the tags do not state passes."""
    if facts.modality not in MODALITY_CODES[task.modality] | _CODES_THAT_SAY_NOTHING:
        needed = KIND_NAMES[task.modality]
        yield Concern(Check.MODALITY, f"The file's modality is {facts.modality}; this task needs {needed}.")
    if facts.is_scout:
        yield Concern(Check.SCOUT, "This is a scout (localizer) image, not a diagnostic one.")
    if task.body_parts and facts.body_part and _part(facts.body_part) not in map(_part, task.body_parts):
        yield Concern(
            Check.BODY_PART,
            f"The file's tags give the body part {facts.body_part}, which this task does not cover.",
        )
    view = _VIEWS.get(facts.view)
    if task.modality is Modality.XRAY and task.views and view and view not in task.views:
        yield Concern(
            Check.VIEW, f"The file's tags give the view as {view}; this task needs {' or '.join(task.views)}."
        )
    if task.modality is Modality.CT and facts.plane not in (None, "axial"):
        yield Concern(Check.PLANE, f"This slice is {facts.plane}; the model reads axial slices.")
    thickness = facts.slice_thickness_mm
    if (
        task.modality is Modality.CT
        and thickness
        and not (
            (task.thinnest_slice_mm or 0) - _THICKNESS_SLACK_MM
            <= thickness
            <= (task.thickest_slice_mm or np.inf) + _THICKNESS_SLACK_MM
        )
    ):
        yield Concern(
            Check.SLICE_THICKNESS,
            f"This slice is {thickness:g} mm thick; this task needs {task.slice_range}.",
        )


def _part(written: str) -> str:
    term = body_part_in(written)
    return _SAME_PARTS.get(term, term)
