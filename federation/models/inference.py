"""A model version, loaded and ready to give opinions."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from federation.data.variables import Values
from federation.imaging.scan import Scan
from federation.methods import Reads, StrategyName
from federation.models import objections
from federation.models.architectures import Backbone, Stages, best_device
from federation.models.bundle import Bundle, load_bundle
from federation.models.clinical import with_variables
from federation.models.descriptors.catalogue import describe
from federation.models.gate import distances
from federation.models.inputs import DESCRIBED, DescribedNetwork, clinical_inputs, inputs_of
from federation.models.network import Network, as_batch
from federation.models.opinion import Opinion, Status
from federation.models.preprocessing import prepare
from federation.models.rulings import of_all_findings, opinion_of
from federation.models.suitability import unsuitable


@dataclass(frozen=True)
class Reading:
    """An opinion and, unless the image was declined, what its explanations start from."""

    opinion: Opinion
    image: Tensor | None = None
    stages: Stages | None = None
    #: The patient's encoded variables, if the model uses any.
    clinical: Tensor = field(default_factory=lambda: torch.empty(0))


class Model:
    def __init__(self, version: str, bundle: Bundle) -> None:
        self.version, self.card = version, bundle.card
        self.plan, self.task = bundle.card.plan, bundle.card.plan.task
        self.device = best_device()
        self.backbone = Backbone.from_tensors(
            self.plan.architecture, bundle.weights.backbone, self.plan.pixels
        )
        self.heads, self.gate_spread = bundle.weights.heads, bundle.weights.gate
        self.networks = [Network(self.backbone, head).to(self.device) for head in self.heads]
        self.network = self.networks[0]

    @classmethod
    def load(cls, folder: Path) -> "Model":
        return cls(*load_bundle(folder))

    def read(self, scan: Scan, *, synthetic: bool = False, values: Values | None = None) -> Reading:
        picture = prepare(scan, self.task)
        if reason := self.declined_on_sight(scan, picture, synthetic):
            return Reading(Opinion(status=Status.DECLINED, reason=reason))
        image = as_batch([picture]).to(self.device)
        with torch.no_grad():
            stages = self.backbone(image)
        opinion = self.judge(stages.features().cpu()[0], picture, values)
        if opinion.status is Status.DECLINED:
            return Reading(opinion)
        if self.plan.strategy is StrategyName.DETECTOR:
            opinion = opinion.model_copy(update={"boxes": self.network.boxes(stages)})
        return Reading(opinion, image, stages, clinical_inputs(self.plan, [values or {}])[0])

    def judge(self, features: Tensor, picture: np.ndarray, values: Values | None = None) -> Opinion:
        """The gate and the decision rule, for an image that was not declined on sight."""
        source, kind = distances(features[None], self.gate_spread, self.backbone.architecture)[0].tolist()
        if not self.card.gate.knows_kind(kind):
            return Opinion(status=Status.DECLINED, reason=objections.wrong_kind(self.task))

        def descriptors() -> Tensor:
            return torch.from_numpy(describe(self.plan.reads, picture))[None]

        inputs = inputs_of(self.plan, self.backbone, lambda: features[None], descriptors, [values or {}])
        unfamiliar = not self.card.gate.knows_source(source)
        opinions = [
            opinion_of(card, head.logits(inputs)[0].double().softmax(0), unfamiliar)
            for card, head in zip(self.card.findings.values() or [self.card], self.heads, strict=True)
        ]
        if self.card.findings:
            return of_all_findings(dict(zip(self.card.findings, opinions, strict=True)))
        if self.plan.uses_variables:
            return with_variables(opinions[0], self.plan, self.heads[0], values or {})
        return opinions[0]

    def explainer(self, reading: Reading, label: int) -> tuple[Network | DescribedNetwork, int]:
        """What scores a label for images of this patient, and the label's place among its logits."""
        if self.plan.reads is Reads.NOTHING:
            raise ValueError("This model does not read the image.")
        position, label = (label, 1) if self.card.findings else (0, label)
        if self.plan.reads in DESCRIBED:
            return DescribedNetwork(self.plan.reads, self.heads[position]), label
        if self.plan.uses_variables:
            return Network(self.backbone, self.heads[position].given(reading.clinical)).to(self.device), label
        return self.networks[position], label

    def declined_on_sight(self, scan: Scan, picture: np.ndarray, synthetic: bool) -> str | None:
        return (
            _first(objections.to_origin(self.card, np.bool_(synthetic)))
            or unsuitable(scan, picture, self.task)
            or _first(objections.to_colour(self.card, picture))
        )


def _first(raised: objections.Objections) -> str | None:
    return next((reason for reason, is_raised in raised.items() if is_raised), None)
