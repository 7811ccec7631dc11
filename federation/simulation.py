"""A whole federation in one process: the same strategy halves and round rules, with no network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from federation.data.splits import split_among_hospitals
from federation.evaluation.summary import Summary, summarise
from federation.messages import Tensors, digest_of, encode, size_of
from federation.models.architectures import Backbone
from federation.models.bundle import Bundle
from federation.models.pretrained import pretrained_weights
from federation.node.archive import Sample, open_archive
from federation.node.cache import Cache
from federation.node.site import GlobalBackbone, Site, count_patients, labels_of
from federation.plan import RunPlan
from federation.progress import Progress, no_progress
from federation.rounds import Total, disclosable_figures, invited
from federation.strategies.base import Step
from federation.strategies.catalogue import strategy_for


def share_out(samples: Sequence[Sample], hospitals: int, skew: float | None, seed: int) -> list[list[Sample]]:
    labels, patients = [s.entry.label for s in samples], [s.patient for s in samples]
    return [
        [samples[i] for i in share]
        for share in split_among_hospitals(labels, patients, hospitals, skew, seed)
    ]


@dataclass
class Simulation:
    plan: RunPlan
    cache: Cache
    progress: Progress = no_progress
    #: Takes lines for the user: what was skipped, and each round's held-out figures.
    report: Callable[[str], None] = lambda line: None
    #: From the hub's side, as on the dashboard.
    bytes_sent: int = 0
    bytes_received: int = 0

    def read(self, training: Path, test: Path) -> tuple[list[Sample], list[Sample]]:
        archives = [
            open_archive(folder, self.plan.task, self.cache, self.progress) for folder in (training, test)
        ]
        for folder, archive in zip((training, test), archives, strict=True):
            if archive.skipped:
                self.report(f"{folder}: {archive.report(most=10)}".rstrip())
        samples, unseen = archives[0].samples, archives[1].samples
        patients, pictures = {s.patient for s in samples}, {s.picture for s in samples}
        if seen := sum(sample.patient in patients or sample.picture in pictures for sample in unseen):
            self.report(
                f"{seen} test images or their patients are also in training, which flatters the test."
            )
        return samples, unseen

    def train(self, shares: Sequence[Sequence[Sample]]) -> Bundle:
        self._pretrained = pretrained_weights(self.plan.architecture)
        self._pretrained_digest = digest_of(encode(self._pretrained))
        strategy = strategy_for(self.plan)
        step: Step | Bundle = strategy.begin(self._pretrained)
        held: dict[int, Tensors] = {}
        loaded: Tensors | None = None
        while isinstance(step, Step):
            if step.backbone is not loaded:
                loaded, backbone = step.backbone, self._backbone(step.backbone)
            total = Total(step.request.blank(self.plan))
            members = invited(self.plan, step, range(len(shares)), quorum=1)
            for position, hospital in enumerate(members):
                if held.get(hospital) is not step.backbone:
                    held[hospital] = step.backbone
                    self.bytes_sent += size_of(step.backbone)
                self.bytes_sent += size_of(step.request.tensors())
                progress = self._progress_of(step, position, len(members))
                update = step.request.respond(
                    Site(self.plan, shares[hospital], backbone, self.cache, progress)
                )
                self.bytes_received += size_of(update.tensors())
                total.add(update.tensors())
            if held_out := disclosable_figures(total.message()):
                self.report(
                    f"Round {step.round}: held-out loss {held_out.loss:.3f}, accuracy {held_out.accuracy:.1%}"
                )
            step = strategy.advance(step, total.message())
        return step

    def test(self, bundle: Bundle, samples: Sequence[Sample]) -> Summary:
        """Score every image with the finished model, whatever its gate would say."""
        logits = bundle.weights.head.logits(self.features(bundle, samples))
        no_distances = torch.empty(len(samples), 0)
        return summarise(self.plan.task, logits, labels_of(samples), no_distances, count_patients(samples))

    def features(self, bundle: Bundle, samples: Sequence[Sample]) -> torch.Tensor:
        backbone = self._backbone(bundle.weights.backbone)
        return Site(self.plan, samples, backbone, self.cache, self.progress).features(samples)

    def _backbone(self, tensors: Tensors) -> GlobalBackbone:
        frozen = all(tensors[name] is tensor for name, tensor in self._pretrained.items())
        module = Backbone.from_tensors(self.plan.architecture, tensors)
        return GlobalBackbone(module, self._pretrained_digest if frozen else None)

    def _progress_of(self, step: Step, position: int, members: int) -> Progress:
        def progress(activity: str, done: int, total: int) -> None:
            self.progress(
                f"Round {step.round}: {step.request.activity}",
                position * 100 + 100 * done // total,
                members * 100,
            )

        progress("", 0, 1)
        return progress
