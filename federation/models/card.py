"""Everything about a model version but its tensors."""

from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict

from federation.data.tasks import Modality
from federation.evaluation.detection import DetectionEvidence
from federation.evaluation.figures import Figures
from federation.evaluation.performance import Performance
from federation.models.decision import DecisionRule
from federation.models.gate import Gate
from federation.plan import Reads, RunPlan

RESEARCH_NOTICE = "Research software, not a medical device. Do not use it to diagnose or treat a patient."


class Cohort(BaseModel):
    """The images that the hospitals brought to the run, held-out ones included.

    In a private run the counts are noisy, and each patient counts as one image.
    """

    model_config = ConfigDict(frozen=True)

    hospitals: int
    patients: int
    images_by_label: tuple[int, ...]
    #: Images with no patient id, each of which was taken for a patient of its own.
    images_without_patient: int
    colour_images: int
    synthetic_images: int

    @property
    def images(self) -> int:
        return sum(self.images_by_label)

    @property
    def prevalence(self) -> tuple[float, ...]:
        return tuple(images / self.images for images in self.images_by_label)


class Calibration(BaseModel):
    """A record: the head's weights already hold the calibration and the cohort's prevalence."""

    model_config = ConfigDict(frozen=True)

    #: None where privacy noise hides it.
    expected_error: float | None


class Evidence(Figures):
    """Measured on patients that the scoring head never saw."""

    patients: int
    #: True label x likeliest label.
    confusion: tuple[tuple[int, ...], ...]
    #: Two deviations of a private run's noise: on each of those counts, and on the accuracy.
    count_margin: float = 0
    accuracy_margin: float = 0


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1, 2, 3] = 3
    plan: RunPlan
    cohort: Cohort
    calibration: Calibration
    decision: DecisionRule
    gate: Gate
    evidence: Evidence
    #: Curves, intervals and groups. None for a private run, and for versions of format 1.
    performance: Performance | None = None
    detection: DetectionEvidence | None = None
    #: Each fold's figures when it was the held-out one; empty without cross-validation.
    folds: tuple[Figures, ...] = ()
    #: Nodes keep their held-out scores under this name, for comparisons with later versions.
    scores_key: str = ""
    #: One hospital's own model.
    is_personal: bool = False
    #: Set if too few patients were held out for any verdict to be trusted.
    why_no_verdicts: str = ""
    #: Of a several-labels task, a two-label card for each finding. See `of_findings`.
    findings: dict[str, "Card"] = {}

    @classmethod
    def of_findings(cls, plan: RunPlan, findings: dict[str, "Card"]) -> "Card":
        """The images and the gate are common to all. Loss, accuracy and AUC are the findings' means.

        Only the findings' own cards hold the decision rules, the prevalences and the rest of the evidence.
        """
        first, *_ = cards = list(findings.values())
        areas = [card.evidence.auc for card in cards if card.evidence.auc is not None]
        evidence = Evidence(
            loss=fmean(card.evidence.loss for card in cards),
            accuracy=fmean(card.evidence.accuracy for card in cards),
            auc=fmean(areas) if areas else None,
            patients=first.evidence.patients,
            confusion=(),
        )
        common = {name: getattr(first, name) for name in ("cohort", "calibration", "decision", "gate")}
        return cls(plan=plan, evidence=evidence, findings=findings, **common)

    @property
    def why_never_sure(self) -> str:
        """Empty if some image could get a verdict. Not for the card of several findings."""
        if self.why_no_verdicts or any(self.decision.verdict_from):
            return self.why_no_verdicts
        return "This model gives no verdicts: too few of its held-out calls were right to trust any."

    @property
    def is_synthetic(self) -> bool:
        return self.cohort.synthetic_images > 0

    @property
    def trained_on(self) -> str:
        cohort = self.cohort
        kind = "synthetic images" if self.is_synthetic else "images"
        hospitals = f"{cohort.hospitals} hospital{'s' * (cohort.hospitals != 1)}"
        text = f"Trained on {cohort.images:,} {kind} of {cohort.patients:,} patients at {hospitals}."
        if self.plan.epsilon is not None or self.is_personal:
            text = f"Trained on {kind} of about {cohort.patients:,} patients at {hospitals}."
        if self.plan.population:
            text += f" {self.plan.population}"
        if cohort.images_without_patient:
            text += (
                f" {cohort.images_without_patient:,} images had no patient id and each counted as a patient,"
                " so the held-out figures may be too good."
            )
        return text

    @property
    def operating_point(self) -> str:
        if self.findings:
            each = ", ".join(f"{name} {card.decision.threshold:.1%}" for name, card in self.findings.items())
            return f"A finding counts from this probability: {each}."
        if self.why_no_verdicts:
            return self.why_no_verdicts
        rule = self.decision
        threshold = f"An image counts as abnormal from {rule.threshold:.1%} probability."
        if rule.sensitivity is None:
            return f"{threshold} Privacy noise hides the sensitivity and specificity of that threshold."
        specificity = "" if rule.specificity is None else f" and specificity {rule.specificity:.1%}"
        return (
            f"{threshold} On held-out patients that "
            f"threshold had sensitivity {rule.sensitivity:.1%}{specificity}.{self._about_boxes}"
        )

    @property
    def _about_boxes(self) -> str:
        if self.detection is None:
            return ""
        found = self.detection.figures[0]
        return (
            f" Boxes are drawn from a score of {self.detection.threshold:.2f}; on held-out patients they "
            f"found {found.recall:.0%} of lesions, and {found.precision:.0%} of them lay on one."
        )

    @property
    def caveats(self) -> list[str]:
        """What every opinion must say besides the research notice."""
        caveats = []
        if self.is_synthetic:
            caveats.append("This model was trained on synthetic images. It says nothing about real patients.")
        if self.plan.epsilon is not None:
            caveats.append(
                "Privacy noise blurs this model, its figures and its check for images of the wrong kind."
            )
        if self.is_personal:
            checked = "" if self.why_no_verdicts else " It was checked on that hospital's patients only."
            caveats.append(f"This is one hospital's own model.{checked}")
        if not self.findings and self.why_never_sure:
            caveats.append(self.why_never_sure)
        if self.plan.reads is Reads.NOTHING:
            caveats.append("This model reads only the clinical variables; the image does not count.")
        if self.plan.task.modality is Modality.PAP:
            caveats.append("Specimen adequacy was not assessed.")
        return caveats

    @property
    def notes(self) -> list[str]:
        """Everything that goes with an opinion."""
        notes = self.trained_on, self.assumed_prevalence, self.operating_point, *self.caveats, RESEARCH_NOTICE
        return list(dict.fromkeys(notes))

    @property
    def assumed_prevalence(self) -> str:
        prevalence = [card.cohort.prevalence[1] for card in self.findings.values()] or self.cohort.prevalence
        shares = zip(self.plan.task.labels, prevalence, strict=True)
        mix = ", ".join(f"{label} {share:.1%}" for label, share in shares)
        return f"The probabilities assume this prevalence: {mix}."
