"""A task is a question about an image. It is data: admins can define their own."""

from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from federation.data.acquisition import Acquisition, View
from federation.data.spelling import FINDING_SEPARATORS, LenientEnum, label_key, means_no_finding, squeezed
from federation.data.variables import AGE, CEA, MAX_VARIABLES, SEX, SMOKING, Variable
from federation.errors import ConferraError

MAX_LABELS = 32
#: A roll call counts every combination of findings.
MAX_FINDINGS = 16
_LABEL_LENGTH = 60

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=_LABEL_LENGTH)]


class Modality(LenientEnum):
    XRAY = "xray"
    CT = "ct"
    PAP = "pap"


class TaskKind(LenientEnum):
    ONE_LABEL = "one-label"
    #: The labels are findings, of which an image has any number.
    SEVERAL_LABELS = "several-labels"
    #: One label an image, and a box around each finding.
    BOXES = "boxes"


class Task(Acquisition):
    name: str = Field(
        pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=60, description="Lower-case letters, digits and hyphens."
    )
    title: str = Field(min_length=1, max_length=120, description="What clinicians see.")
    modality: Modality
    kind: TaskKind = Field(
        default=TaskKind.ONE_LABEL,
        description="One label an image, several findings an image, or one label and boxes around findings.",
    )
    labels: tuple[Label, ...] = Field(
        min_length=2,
        max_length=MAX_LABELS,
        description="An image has exactly one of these, or any number in a several-labels task.",
    )
    abnormal: tuple[Label, ...] = Field(
        default=(), description="The labels that are findings. In a several-labels task all are."
    )
    window_centre: float = Field(
        default=-600, description="CT values are seen through this window, whatever a file's header says."
    )
    window_width: float = Field(default=1500, ge=1)
    wants_crop: bool = Field(
        default=False,
        description="The training images are crops around a finding, so clinicians mark a region.",
    )
    variables: tuple[Variable, ...] = Field(
        default=(), max_length=MAX_VARIABLES, description="What is asked about the patient, such as age."
    )

    @model_validator(mode="before")
    @classmethod
    def _findings_are_abnormal(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("abnormal") or "labels" not in fields:
            return fields
        several = label_key(str(fields.get("kind"))) == label_key(TaskKind.SEVERAL_LABELS)
        return fields | {"abnormal": fields["labels"]} if several else fields

    @model_validator(mode="before")
    @classmethod
    def _inherit_protocol(cls, fields: Any) -> Any:
        """A built-in task that was stored without a protocol, as in a model version, takes today's."""
        if not isinstance(fields, dict) or "views" in fields:
            return fields
        built_in = BUILT_IN_TASKS.get(str(fields.get("name")))
        # An admin may have used the name before a built-in task did.
        if built_in is None or (built_in.title, built_in.modality) != (
            fields.get("title"),
            fields.get("modality"),
        ):
            return fields
        return built_in.model_dump(include=set(Acquisition.model_fields) - {"body_parts"}) | fields

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if len({label_key(label) for label in self.labels}) < len(self.labels):
            raise ValueError("Two labels differ only in case or spacing.")
        if unknown := [label for label in self.abnormal if label not in self.labels]:
            raise ValueError(f"Abnormal labels that are not among the labels: {', '.join(unknown)}.")
        if not self.abnormal:
            raise ValueError("At least one label must be abnormal.")
        if self.kind is TaskKind.SEVERAL_LABELS:
            self._check_findings()
        if self.kind is TaskKind.BOXES and self.wants_crop:
            raise ValueError("A boxes task looks for findings in whole images, so it cannot want a crop.")
        return self

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        taken = {"file", "label", "patient"}
        taken |= set(map(squeezed, self.labels)) if self.kind is TaskKind.SEVERAL_LABELS else set()
        for variable in self.variables:
            headings = {squeezed(variable.name), squeezed(variable.title)} - {""}
            if clash := headings & taken:
                raise ValueError(f"The variable {variable.name} would share the column {min(clash)!r}.")
            taken |= headings
        return self

    def _check_findings(self) -> None:
        if len(self.labels) > MAX_FINDINGS:
            raise ValueError(f"A several-labels task has at most {MAX_FINDINGS} findings.")
        if set(self.abnormal) != set(self.labels):
            raise ValueError("Every label of a several-labels task is a finding, and so abnormal.")
        for finding in self.labels:
            if len(f"no {finding}") > _LABEL_LENGTH:
                raise ValueError(f"The finding {finding!r} is too long.")
            if means_no_finding(finding):
                raise ValueError(f"Leave out {finding!r}: an image without findings just has none.")
            if set(finding) & set(FINDING_SEPARATORS):
                raise ValueError(f"{finding!r} has a comma, semicolon or bar, which separate findings.")

    def finding_task(self, index: int) -> "Task":
        """One finding of a several-labels task, or not. It keeps the name, as it shares the releases."""
        finding = self.labels[index]
        return self.model_copy(
            update={"kind": TaskKind.ONE_LABEL, "labels": (f"no {finding}", finding), "abnormal": (finding,)}
        )

    def label_index(self, written: str) -> int | None:
        """The position of a label as someone wrote it, or None if the task has no such label."""
        keys = [label_key(label) for label in self.labels]
        return keys.index(key) if (key := label_key(written)) in keys else None


CHEST = ("CHEST", "THORAX", "LUNG", "CHESTABDOMEN", "CHESTABDPELVIS", "NECKCHEST", "WHOLEBODY")

FRONTAL = (View.PA, View.AP)
#: The usual thick reconstruction of a chest CT. Thicker images are mostly projections of a slab.
_THICKEST_CHEST_SLICE_MM = 5

# Filled in a second step, since making a task looks here.
BUILT_IN_TASKS: dict[str, Task] = {}
BUILT_IN_TASKS |= {
    task.name: task
    for task in (
        Task(
            name="xray-pneumonia",
            title="Pneumonia on a chest X-ray",
            modality=Modality.XRAY,
            labels=("normal", "pneumonia"),
            abnormal=("pneumonia",),
            body_parts=CHEST,
            views=FRONTAL,
            variables=(AGE, SEX),
        ),
        Task(
            name="xray-tuberculosis",
            title="Tuberculosis on a chest X-ray",
            modality=Modality.XRAY,
            labels=("normal", "tuberculosis"),
            abnormal=("tuberculosis",),
            body_parts=CHEST,
            views=FRONTAL,
            variables=(AGE, SEX),
        ),
        Task(
            name="xray-findings",
            title="Findings on a chest X-ray",
            modality=Modality.XRAY,
            kind=TaskKind.SEVERAL_LABELS,
            # Those of ChestX-ray14 (Wang et al. 2017).
            labels=(
                "atelectasis",
                "cardiomegaly",
                "effusion",
                "infiltration",
                "mass",
                "nodule",
                "pneumonia",
                "pneumothorax",
                "consolidation",
                "edema",
                "emphysema",
                "fibrosis",
                "pleural thickening",
                "hernia",
            ),
            body_parts=CHEST,
            views=FRONTAL,
            variables=(AGE, SEX),
        ),
        Task(
            name="ct-lung",
            title="Lung lesion on a CT slice",
            modality=Modality.CT,
            labels=("normal", "benign", "malignant"),
            abnormal=("benign", "malignant"),
            body_parts=CHEST,
            thickest_slice_mm=_THICKEST_CHEST_SLICE_MM,
            variables=(AGE, SEX),
        ),
        Task(
            name="ct-tumour-boxes",
            title="Lung tumour on a CT slice",
            modality=Modality.CT,
            kind=TaskKind.BOXES,
            labels=("none", "tumour"),
            abnormal=("tumour",),
            body_parts=CHEST,
            thickest_slice_mm=_THICKEST_CHEST_SLICE_MM,
            variables=(AGE, SEX),
            window_centre=0,
            window_width=2048,
        ),
        Task(
            name="pap-cells",
            title="Cell type on a Pap smear",
            modality=Modality.PAP,
            labels=("superficial-intermediate", "parabasal", "metaplastic", "koilocytotic", "dyskeratotic"),
            abnormal=("koilocytotic", "dyskeratotic"),
            variables=(AGE,),
        ),
        Task(
            name="ct-bronchus-subtype",
            title="Bronchial cancer subtype on a CT slice",
            modality=Modality.CT,
            labels=("normal", "adenocarcinoma", "squamous cell carcinoma", "large cell carcinoma"),
            abnormal=("adenocarcinoma", "squamous cell carcinoma", "large cell carcinoma"),
            body_parts=CHEST,
            thickest_slice_mm=_THICKEST_CHEST_SLICE_MM,
            variables=(AGE, SEX),
        ),
        Task(
            name="ct-nsclc-progression",
            title="Progression of early lung cancer, from a tumour crop",
            modality=Modality.CT,
            labels=("no progression", "progression"),
            abnormal=("progression",),
            body_parts=CHEST,
            thickest_slice_mm=_THICKEST_CHEST_SLICE_MM,
            variables=(AGE, SEX, SMOKING, CEA),
            wants_crop=True,
        ),
    )
}


def built_in_task(name: str) -> Task:
    if name not in BUILT_IN_TASKS:
        raise ConferraError(f"There is no task {name!r}. The built-in ones: {', '.join(BUILT_IN_TASKS)}.")
    return BUILT_IN_TASKS[name]
