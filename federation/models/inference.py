"""A model version, loaded and ready to give opinions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from federation.data.tasks import Modality, Task
from federation.imaging.scan import Scan
from federation.models.architectures import Backbone, Stages, best_device
from federation.models.bundle import Bundle, load_bundle
from federation.models.gate import Familiarity, distances
from federation.models.network import Network, as_batch
from federation.models.opinion import Opinion, Status
from federation.models.preprocessing import prepare
from federation.models.suitability import COLOUR_FROM, KIND_NAMES, colourfulness, unsuitable

NEEDS_REAL_MODEL = (
    "This model was trained on synthetic images and cannot judge a real one. To get a real model, run "
    "`conferra demo --public pneumonia` or `conferra demo --data DIR --task TASK`."
)
UNFAMILIAR = (
    "This image is unlike those the model was trained on (another scanner, protocol or patient group), "
    "so its probabilities may be far off."
)
#: The share of a cohort from which it counts as all grey or all colour.
NEARLY_ALL = 0.98


@dataclass(frozen=True)
class Reading:
    """An opinion and, unless the image was declined, what its explanations start from."""

    opinion: Opinion
    image: Tensor | None = None
    stages: Stages | None = None


class Model:
    def __init__(self, version: str, bundle: Bundle) -> None:
        self.version = version
        self.card = bundle.card
        self.task = bundle.card.plan.task
        self.device = best_device()
        backbone = Backbone.from_tensors(bundle.card.plan.architecture, bundle.weights.backbone)
        self.network = Network(backbone, bundle.weights.head).to(self.device)
        self._head, self._gate_spread = bundle.weights.head, bundle.weights.gate

    @classmethod
    def load(cls, folder: Path) -> "Model":
        return cls(*load_bundle(folder))

    def read(self, scan: Scan, *, synthetic: bool = False) -> Reading:
        picture = prepare(scan, self.task)
        if reason := self.declined_on_sight(scan, picture, synthetic):
            return Reading(Opinion(status=Status.DECLINED, reason=reason))
        image = as_batch([picture]).to(self.device)
        with torch.no_grad():
            stages = self.network.backbone(image)
        opinion = self.judge(stages.features().cpu()[0])
        return Reading(opinion) if opinion.status is Status.DECLINED else Reading(opinion, image, stages)

    def judge(self, features: Tensor) -> Opinion:
        """The gate and the decision rule, for an image that was not declined on sight."""
        levels = distances(features[None], self._gate_spread, self.network.backbone.architecture)
        familiarity = self.card.gate.judge(*levels[0].tolist())
        if familiarity is Familiarity.WRONG_KIND:
            return Opinion(status=Status.DECLINED, reason=self._wrong_kind())
        probabilities = self._head.logits(features).double().softmax(0).tolist()
        return self._opinion(probabilities, familiarity is Familiarity.UNFAMILIAR)

    def declined_on_sight(self, scan: Scan, picture: np.ndarray, synthetic: bool) -> str | None:
        if self.card.is_synthetic and not synthetic:
            return NEEDS_REAL_MODEL
        if synthetic and not self.card.is_synthetic:
            return "This is a synthetic image, and the model was trained on real ones."
        if reason := unsuitable(scan, picture, self.task):
            return reason
        colour_share = self.card.cohort.colour_images / self.card.cohort.images
        # Between the two limits, as with a slightly tinted export, the gate decides.
        if colour_share >= NEARLY_ALL and colourfulness(picture) < COLOUR_FROM / 2:
            return f"{self._wrong_kind()} It is grey, and they are in colour."
        if colour_share <= 1 - NEARLY_ALL and colourfulness(picture) > COLOUR_FROM * 4:
            return f"{self._wrong_kind()} It is in colour, and they are grey."
        return None

    def _wrong_kind(self) -> str:
        return f"This does not look like {KIND_NAMES[self.task.modality]} of the kind that the model knows."

    def _opinion(self, probabilities: list[float], unfamiliar: bool) -> Opinion:
        labels, rule = self.task.labels, self.card.decision
        by_label = dict(zip(labels, probabilities, strict=True))
        verdict = None if unfamiliar else rule.verdict(self.task, probabilities)
        ranked = sorted(labels, key=lambda label: -by_label[label])
        # Coverage holds only for images like the held-out ones, so an unfamiliar image rules nothing out.
        in_play = ranked if unfamiliar else [labels[index] for index in rule.in_play(probabilities)]
        reason = None
        if verdict is None:
            if len(in_play) == 1:
                in_play = ranked[:2]
            reason = UNFAMILIAR if unfamiliar else f"Too close to call. Still in play: {', '.join(in_play)}."
        return Opinion(
            status=Status.UNCERTAIN if verdict is None else Status.OPINION,
            reason=reason,
            label=None if verdict is None else labels[verdict],
            statement=None if verdict is None else _statement(self.task, labels[verdict]),
            probabilities=by_label,
            labels_in_play=in_play,
            abnormal_probability=sum(by_label[label] for label in self.task.abnormal),
            unfamiliar=unfamiliar,
        )


def _statement(task: Task, label: str) -> str:
    thing = {Modality.PAP: "{} change", Modality.CT: "{} findings"}.get(task.modality, "{}")
    if label in task.abnormal:
        return f"Suggests {thing.format(label)}."
    negative = f"No sign of {thing.format(' or '.join(task.abnormal))}; nothing else was assessed."
    several_normals = len(task.labels) - len(task.abnormal) > 1
    return f"Looks {label}. {negative}" if several_normals else negative
