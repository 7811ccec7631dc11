"""The archive's vocabulary."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from federation.data.boxes import Box
from federation.data.findings import from_bits
from federation.data.tasks import Task, TaskKind
from federation.data.variables import Values
from federation.node.samples import DIFFERENT_LABELS

#: The check that fails when copies of an image disagree, beside those of `admission.Check`.
CONFLICT = "conflicting-labels"
WHOLE_IMAGE = Box(0, 0.5, 0.5, 1.0, 1.0)


class State(StrEnum):
    PASSED = "passed"
    QUARANTINED = "quarantined"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


#: The state of an image that has left its watched folder. It is shown nowhere, and keeps a person's work.
GONE = "gone"


class Origin(StrEnum):
    PERSON = "person"
    TABLE = "table"
    FOLDER = "folder"


class SourceKind(StrEnum):
    WATCHED = "watched"
    FOLDER = "folder"
    ZIP = "zip"
    DICOM = "dicom"
    DICOMWEB = "dicomweb"


class Outcome(StrEnum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    DISK_FULL = "disk full"


class Receipt(NamedTuple):
    outcome: Outcome
    reason: str = ""
    #: One for each frame.
    images: tuple[int, ...] = ()
    quarantined: bool = False


class Patient(NamedTuple):
    pseudonym: str
    #: Of the real id, which is not kept.
    fold: int


class Claim(NamedTuple):
    """What a folder, a file's tags, a table or a person says about an image. None says nothing.

    Labels are kept by name, so that they keep their meaning if a hub numbers them otherwise.
    """

    labels: list[str] | None = None
    #: Each is a label's name, then the centre and size.
    boxes: list[list] | None = None
    crop: list[float] | None = None
    #: None makes a value missing, whatever a weaker claim says.
    values: Mapping[str, float | str | None] = {}
    patient: Patient | None = None
    #: By variable, why its value could not be read.
    notes: Mapping[str, str] = {}

    @classmethod
    def of(
        cls,
        task: Task,
        label: int | None = None,
        *,
        boxes: Iterable[Box] | None = None,
        crop: Box | None = None,
        values: Values | None = None,
        notes: Mapping[str, str] | None = None,
        patient: Patient | None = None,
    ) -> "Claim":
        return cls(
            None if label is None else label_names(task, label),
            None if boxes is None else [[task.labels[box.label], *box[1:]] for box in boxes],
            None if crop is None else list(crop[1:]),
            {**dict.fromkeys(notes or ()), **(values or {})},
            patient,
            notes or {},
        )

    @classmethod
    def load(cls, text: str | None) -> "Claim":
        claim = cls(*json.loads(text)) if text else cls()
        return claim._replace(patient=Patient(*claim.patient)) if claim.patient else claim

    def dump(self) -> str:
        return json.dumps(self)

    def label_in(self, task: Task) -> int | None:
        if self.labels is None or not set(self.labels) <= set(task.labels):
            return None
        indices = [task.labels.index(name) for name in self.labels]
        if task.kind is TaskKind.SEVERAL_LABELS:
            return sum(1 << index for index in indices)
        return indices[0] if len(indices) == 1 else None

    def boxes_in(self, task: Task) -> tuple[Box, ...] | None:
        if self.boxes is None or any(name not in task.abnormal for name, *_ in self.boxes):
            return None
        return tuple(Box(task.labels.index(name), *place) for name, *place in self.boxes)


def label_names(task: Task, label: int) -> list[str]:
    indices = sorted(from_bits(label)) if task.kind is TaskKind.SEVERAL_LABELS else [label]
    return [task.labels[index] for index in indices]


class Concern(NamedTuple):
    check: str
    reason: str


@dataclass(frozen=True)
class Image:
    id: int
    task: str
    state: State
    #: Why it is, or was, quarantined.
    concerns: list[Concern]
    measures: dict[str, float]
    #: As in a folder's Entry: an index, or findings as bits.
    label: int | None
    origin: Origin | None
    boxes: tuple[Box, ...] | None
    crop: Box | None
    values: Values
    patient: str
    has_patient_id: bool
    series: str
    modality: str
    width: int
    height: int
    frame: int
    frames: int
    #: The path within its folder or zip, which may name the patient; empty if it came by DICOM.
    name: str = field(repr=False)
    source: int
    #: Why its folder gives it no label or region.
    problem: str = field(repr=False)
    trains: bool
    picture: str

    @classmethod
    def of(cls, row: sqlite3.Row) -> "Image":
        concerns = [Concern(*each) for each in json.loads(row["concerns"])]
        if CONFLICT in row["checks"]:
            concerns.append(Concern(CONFLICT, DIFFERENT_LABELS))
        decoded = {
            "state": State(row["state"]),
            "concerns": concerns,
            "measures": json.loads(row["measures"]),
            "origin": row["origin"] and Origin(row["origin"]),
            "boxes": boxes_of(row),
            "crop": crop_of(row),
            "values": json.loads(row["variables"]),
            "has_patient_id": bool(row["has_patient_id"]),
            "trains": bool(row["trains"]),
        }
        return cls(
            **decoded, **{name: row[name] for name in cls.__dataclass_fields__.keys() - decoded.keys()}
        )


def boxes_of(row: sqlite3.Row) -> tuple[Box, ...] | None:
    return None if row["boxes"] is None else tuple(Box(*box) for box in json.loads(row["boxes"]))


def crop_of(row: sqlite3.Row) -> Box | None:
    return None if row["crop"] is None else Box(*json.loads(row["crop"]))
