"""Reasons to decline an image that need no network: its tags, its size, a blank, its colour."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from federation.data.acquisition import View
from federation.data.tasks import Modality, Task
from federation.imaging.scan import Facts, Scan
from federation.imaging.spellings import body_part_in

LEAST_SIDE = 24
#: An early tumour is about a centimetre, or 12 to 16 pixels, across.
LEAST_CROP_SIDE = 8
#: Mean gap between a pixel's highest and lowest channel, from which a picture counts as stained or coloured.
COLOUR_FROM = 3.0

KIND_NAMES = {Modality.XRAY: "an X-ray", Modality.CT: "a CT slice", Modality.PAP: "a Pap smear image"}

_MODALITY_CODES = {Modality.XRAY: {"CR", "DX", "RG"}, Modality.CT: {"CT"}, Modality.PAP: {"SM", "GM", "XC"}}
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


class Concern(NamedTuple):
    check: Check
    reason: str


def unsuitable(scan: Scan, picture: np.ndarray, task: Task) -> str | None:
    """Why this image is not one for the task, if its header or its prepared picture shows that."""
    return next((concern.reason for concern in unsuitabilities(scan, picture, task)), None)


def unsuitabilities(scan: Scan, picture: np.ndarray, task: Task) -> Iterator[Concern]:
    yield from _departures_from_protocol(scan.facts, task)
    if min(scan.height, scan.width) < (LEAST_CROP_SIDE if task.wants_crop else LEAST_SIDE):
        yield Concern(Check.SIZE, f"At {scan.width} x {scan.height} pixels the image is too small to judge.")
    if picture.std(axis=(0, 1)).max() < 2:
        yield Concern(Check.BLANK, "The image is blank.")


def _departures_from_protocol(facts: Facts, task: Task) -> Iterator[Concern]:
    """What the tags do not state passes."""
    if facts.modality not in _MODALITY_CODES[task.modality] | _CODES_THAT_SAY_NOTHING:
        needed = KIND_NAMES[task.modality]
        yield Concern(Check.MODALITY, f"The file's modality is {facts.modality}; this task needs {needed}.")
    if facts.is_scout:
        yield Concern(Check.SCOUT, "This is a scout (localizer) image, not a diagnostic one.")
    if task.body_parts and facts.body_part and _part(facts.body_part) not in map(_part, task.body_parts):
        yield Concern(
            Check.BODY_PART,
            f"The file's tags give the body part {facts.body_part}, which this task does not cover.",
        )
    if task.views and (view := _VIEWS.get(facts.view)) and view not in task.views:
        yield Concern(
            Check.VIEW, f"The file's tags give the view as {view}; this task needs {' or '.join(task.views)}."
        )
    if task.modality is Modality.CT and facts.plane not in (None, "axial"):
        yield Concern(Check.PLANE, f"This slice is {facts.plane}; the model reads axial slices.")
    if (thickness := facts.slice_thickness_mm) and not (
        (task.thinnest_slice_mm or 0) - _THICKNESS_SLACK_MM
        <= thickness
        <= (task.thickest_slice_mm or np.inf) + _THICKNESS_SLACK_MM
    ):
        yield Concern(
            Check.SLICE_THICKNESS,
            f"This slice is {thickness:g} mm thick; this task needs {task.slice_range}.",
        )


def _part(written: str) -> str:
    term = body_part_in(written)
    return _SAME_PARTS.get(term, term)


def colourfulness(picture: np.ndarray) -> float:
    return float(np.ptp(picture[::4, ::4], axis=2).mean()) if picture.ndim == 3 else 0.0
