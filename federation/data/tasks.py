"""A task is a question about an image. It is data: admins can define their own."""

import re
import unicodedata
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from federation.errors import ConferraError

MAX_LABELS = 32

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
BodyPart = Annotated[
    str, StringConstraints(strip_whitespace=True, to_upper=True, pattern=r"^[A-Za-z]{2,16}$")
]


class Modality(StrEnum):
    XRAY = "xray"
    CT = "ct"
    PAP = "pap"

    @classmethod
    def _missing_(cls, value: object) -> "Modality | None":
        """As people write it: "X-ray", "CT"."""
        return next((each for each in cls if each == label_key(str(value)).replace(" ", "")), None)


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing, hyphens or underscores are one label."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label)).strip().casefold()


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str = Field(
        pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=60, description="Lower-case letters, digits and hyphens."
    )
    title: str = Field(min_length=1, max_length=120, description="What clinicians see.")
    modality: Modality
    labels: tuple[Label, ...] = Field(
        min_length=2, max_length=MAX_LABELS, description="Every image has exactly one of these."
    )
    abnormal: tuple[Label, ...] = Field(min_length=1, description="The labels that are findings.")
    body_parts: tuple[BodyPart, ...] = Field(
        default=(), max_length=50, description="DICOM body parts to accept, such as CHEST; any if empty."
    )
    window_centre: float = Field(
        default=-600, description="CT values are seen through this window, whatever a file's header says."
    )
    window_width: float = Field(default=1500, ge=1)
    wants_crop: bool = Field(
        default=False,
        description="The training images are crops around a finding, so clinicians mark a region.",
    )

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len({label_key(label) for label in self.labels}) < len(self.labels):
            raise ValueError("Two labels differ only in case or spacing.")
        if unknown := [label for label in self.abnormal if label not in self.labels]:
            raise ValueError(f"Abnormal labels that are not among the labels: {', '.join(unknown)}.")
        return self

    def label_index(self, written: str) -> int | None:
        """The position of a label as someone wrote it, or None if the task has no such label."""
        keys = [label_key(label) for label in self.labels]
        return keys.index(key) if (key := label_key(written)) in keys else None


CHEST = ("CHEST", "THORAX", "LUNG", "CHESTABDOMEN", "CHESTABDPELVIS", "NECKCHEST", "WHOLEBODY")

BUILT_IN_TASKS = {
    task.name: task
    for task in (
        Task(
            name="xray-pneumonia",
            title="Pneumonia on a chest X-ray",
            modality=Modality.XRAY,
            labels=("normal", "pneumonia"),
            abnormal=("pneumonia",),
            body_parts=CHEST,
        ),
        Task(
            name="xray-tuberculosis",
            title="Tuberculosis on a chest X-ray",
            modality=Modality.XRAY,
            labels=("normal", "tuberculosis"),
            abnormal=("tuberculosis",),
            body_parts=CHEST,
        ),
        Task(
            name="ct-lung",
            title="Lung lesion on a CT slice",
            modality=Modality.CT,
            labels=("normal", "benign", "malignant"),
            abnormal=("benign", "malignant"),
            body_parts=CHEST,
        ),
        Task(
            name="ct-tumour-boxes",
            title="Lung tumour on a CT slice",
            modality=Modality.CT,
            labels=("none", "tumour"),
            abnormal=("tumour",),
            body_parts=CHEST,
            window_centre=0,
            window_width=2048,
        ),
        Task(
            name="pap-cells",
            title="Cell type on a Pap smear",
            modality=Modality.PAP,
            labels=("superficial-intermediate", "parabasal", "metaplastic", "koilocytotic", "dyskeratotic"),
            abnormal=("koilocytotic", "dyskeratotic"),
        ),
        Task(
            name="ct-bronchus-subtype",
            title="Bronchial cancer subtype on a CT slice",
            modality=Modality.CT,
            labels=("normal", "adenocarcinoma", "squamous cell carcinoma", "large cell carcinoma"),
            abnormal=("adenocarcinoma", "squamous cell carcinoma", "large cell carcinoma"),
            body_parts=CHEST,
        ),
        Task(
            name="ct-nsclc-progression",
            title="Progression of early lung cancer, from a tumour crop",
            modality=Modality.CT,
            labels=("no progression", "progression"),
            abnormal=("progression",),
            body_parts=CHEST,
            wants_crop=True,
        ),
    )
}


def built_in_task(name: str) -> Task:
    if name not in BUILT_IN_TASKS:
        raise ConferraError(f"There is no task {name!r}. The built-in ones: {', '.join(BUILT_IN_TASKS)}.")
    return BUILT_IN_TASKS[name]
