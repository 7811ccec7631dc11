"""The lesion detector of Alfiansyah et al. 2025, with layer-wise aggregation and FedProx's penalty."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from federation.errors import ConferraError
from federation.evaluation.detection import (
    Matches,
    best_threshold,
    detection_evidence,
    match,
)
from federation.evaluation.summary import abnormal_mask
from federation.messages import Message
from federation.methods import ArchitectureName
from federation.models.architectures import best_device, has_native_bfloat16
from federation.models.necks.base import Neck
from federation.models.necks.detector import Detector, cell_centres
from federation.models.pretrained import pretrained_weights
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import MIN_PATIENTS, RunPlan
from federation.strategies.base import Result, Step
from federation.strategies.evidence.boxes import LEAST_SCORE, matches_on
from federation.strategies.gradient.fedprox import proximal_penalty
from federation.strategies.gradient.training import fit
from federation.strategies.screening.box_loss import box_loss
from federation.strategies.screening.crops import CROP
from federation.strategies.screening.held_out import CountPatients, Patients
from federation.strategies.screening.rounds import NeckRequest, TrainNeck, WatchNeck
from federation.strategies.screening.scenes import Scenes
from federation.strategies.screening.strategy import NeckStrategy, remembered

#: Of the backbone. The parts that are not pretrained learn three times as fast.
LEARNING_RATE = 1e-3


class TrainDetector(TrainNeck):
    name = "train-detector"

    def usable(self, sample: Sample) -> bool:
        return sample.boxes_known

    def weight(self, part: str, samples: Sequence[Sample]) -> int:
        """Every image teaches features, but only a box teaches the head where to draw one."""
        return sum(len(sample.boxes) for sample in samples) if part == "head" else len(samples)

    def train(self, site: Site, neck: Neck) -> None:
        assert isinstance(neck, Detector)
        plan, device, scenes = site.plan, best_device(), Scenes(site, self.round)
        parameters: list[Tensor] = list(neck.to(memory_format=torch.channels_last).parameters())
        start = [parameter.detach().clone() for parameter in parameters]
        for layer in neck.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # The mean over this round's batches: a moving one would describe the last few patients.
                layer.momentum = None
                layer.reset_running_stats()
        centres = cell_centres(CROP, device)
        # Slices of one patient are much alike, so each counts for less the more there are.
        slices = Counter(sample.patient for sample in site.samples)
        average = sum(map(math.sqrt, slices.values())) / len(site.samples)

        def loss(batch: Sequence[Sample]) -> Tensor:
            views = [scenes.of(sample) for sample in batch]
            with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16()):
                candidates = neck.candidates(torch.stack([crop for crop, _ in views]).to(device))
            losses = [
                box_loss(cells, centres, boxes.to(device)) / (average * math.sqrt(slices[sample.patient]))
                for cells, (_, boxes), sample in zip(candidates, views, batch, strict=True)
            ]
            return torch.stack(losses).mean() + proximal_penalty(plan, parameters, start)

        falling = (1 + math.cos(math.pi * (self.round - 0.5) / plan.rounds)) / 2
        rate = (plan.learning_rate or LEARNING_RATE) * falling
        groups = [
            {"params": list(part.parameters()), "lr": rate * (1 if part is neck.backbone else 3)}
            for part in neck.children()
        ]
        fit(site, groups, loss, self.round)


class WatchDetector(WatchNeck):
    name = "watch-detector"

    def evidence(self, site: Site, neck: Neck, batch: Sequence[Sample]) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16()):
            return neck.forward(site.images(batch), []).evidence


class MatchBoxes(NeckRequest):
    name = "match-boxes"
    activity = "Finding boxes on held-out patients"

    def respond(self, site: Site) -> Matches:
        return matches_on(site, self.module(site.plan), site.in_folds(self.held_out))

    def blank(self, plan: RunPlan) -> Matches:
        return match(len(plan.task.labels), [], 0)


class DetectorStrategy(NeckStrategy):
    watch = WatchDetector
    # Reading whole images costs about as much as a round on crops.
    watches_every = 10
    needs_boxes = True

    def new_neck(self) -> Detector:
        detector, resnet = Detector(len(self.plan.task.labels)), pretrained_weights(ArchitectureName.RESNET18)
        backbone = detector.backbone
        backbone.load_state_dict({name: resnet[f"body.{name}"] for name in backbone.state_dict()})
        detector.look_for(abnormal_mask(self.plan.task))
        return detector

    def train(self, step: Step, **fields: Any) -> TrainDetector:
        return TrainDetector(**fields)

    def after_training(self, step: Step) -> Step:
        return step.then(CountPatients(with_boxes=True))

    def farewell(self, step: Step) -> Step:
        """The roll call does not know who has boxes, so they are counted again before they are matched."""
        return self.after_training(step) if isinstance(step.request, MatchBoxes) else step

    def advance(self, step: Step, total: Message) -> Step | Result:
        memory = remembered(step)
        if isinstance(total, Patients) and memory.held_out:
            if total.by_fold[list(memory.held_out)].sum() < MIN_PATIENTS:
                raise ConferraError(
                    f"Fewer than {MIN_PATIENTS} held-out patients with boxes are left, too few to choose "
                    "a threshold. Start a run when the hospitals that left are back."
                )
            return step.then(MatchBoxes(neck=memory.neck, held_out=memory.held_out))
        if isinstance(total, Matches):
            evidence = detection_evidence(total, max(best_threshold(total), LEAST_SCORE))
            neck = memory.neck | {"threshold": torch.tensor(evidence.threshold)}
            return self.calibrate(step.then(step.request, neck=neck, detection=evidence))
        following = super().advance(step, total)
        if isinstance(following, Step) or following.shared is None:
            return following
        card = following.card.model_copy(update={"detection": memory.detection})
        return replace(following, shared=replace(following.shared, card=card))
