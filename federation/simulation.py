"""A whole federation in one process: the same strategy halves and round rules, with no network."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import torch

from federation.coordinator import Answers, Coordinator, Exchange
from federation.data.splits import split_among_hospitals
from federation.errors import ConferraError
from federation.evaluation.figures import Figures
from federation.evaluation.scored import Scored
from federation.messages import Tensors, digest_of_tensors, size_of
from federation.models.bundle import Bundle
from federation.models.card import Card
from federation.models.pretrained import pretrained_weights
from federation.node.cache import Cache
from federation.node.keep import Keep
from federation.node.participant import Participant, Premises
from federation.node.samples import Sample, read_folder
from federation.node.site import GlobalBackbone, Site
from federation.plan import ArchitectureName, RunPlan
from federation.privacy.identity import Identity, Peer, new_secret
from federation.privacy.ledger import Ledger
from federation.progress import Progress, no_progress
from federation.protocol import Permissions
from federation.strategies.base import Result
from federation.strategies.evidence.boxes import detection_on
from federation.trials.scoring import score


def share_out(samples: Sequence[Sample], hospitals: int, skew: float | None, seed: int) -> list[list[Sample]]:
    labels, patients = [s.entry.label for s in samples], [s.patient for s in samples]
    return [
        [samples[i] for i in share]
        for share in split_among_hospitals(labels, patients, hospitals, skew, seed)
    ]


@lru_cache(maxsize=3)
def _pretrained(architecture: ArchitectureName) -> tuple[Tensors, str]:
    weights = pretrained_weights(architecture)
    return weights, digest_of_tensors(weights)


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
    #: Whoever runs a simulation holds all its images, so choosing the plan is the consent.
    permissions: Permissions = field(default=Permissions(unmasked=True, epsilon=1000, delta=1))
    nodes: list[Participant] = field(default_factory=list)
    #: What each hospital last disclosed of its own held-out patients.
    own_figures: dict[int, Figures] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._kept = tempfile.TemporaryDirectory(prefix="conferra-")
        self._frozen: dict[tuple[ArchitectureName, int], GlobalBackbone] = {}

    def read(self, training: Path, test: Path) -> tuple[list[Sample], list[Sample]]:
        archives = [
            read_folder(folder, self.plan.task, self.cache, self.progress) for folder in (training, test)
        ]
        for folder, archive in zip((training, test), archives, strict=True):
            if archive.skipped or archive.notes:
                self.report(f"{folder}: {archive.report(most=10)}".rstrip())
        samples, unseen = archives[0].samples, archives[1].samples
        patients, pictures = {s.patient for s in samples}, {s.picture for s in samples}
        if seen := sum(sample.patient in patients or sample.picture in pictures for sample in unseen):
            self.report(
                f"{seen} test images or their patients are also in training, which flatters the test."
            )
        return samples, unseen

    def train(self, shares: Sequence[Sequence[Sample]]) -> Bundle:
        shared = self.run(shares).shared
        assert shared is not None
        return shared

    def run(self, shares: Sequence[Sequence[Sample]], rivals: Sequence[Card] = ()) -> Result:
        """Hospitals remember what they released, so a second training is guarded as a real one is."""
        self.plan, self._shares = self.plan.among(len(shares)), shares
        while len(self.nodes) < len(shares):
            self.nodes.append(Participant(Identity(new_secret()), Ledger(None)))
        self._kept, self.own_figures = tempfile.TemporaryDirectory(prefix="conferra-"), {}
        self._loaded: tuple[Tensors, GlobalBackbone] | None = None
        self._held: dict[int, Tensors] = {}
        self._before: Tensors | None = None
        coordinator = Coordinator(self.plan, self.plan.least_quorum(), self.roster, rivals)
        exchange: Exchange | Result = coordinator.begin(_pretrained(self.plan.architecture)[0])
        local = [_pretrained(name)[0] for name in self.plan.architectures[1:]]
        self.bytes_sent += sum(map(size_of, local)) * len(shares) // max(len(local), 1)
        while isinstance(exchange, Exchange):
            number = exchange.step.round
            exchange, held_out, voided = coordinator.advance(exchange, self.answers(exchange))
            if voided:
                raise ConferraError(voided)
            if held_out:
                self.report(
                    f"Round {number}: held-out loss {held_out.loss:.3f}, accuracy {held_out.accuracy:.1%}"
                )
        used = exchange.card.cohort.images if exchange.shared and self.plan.epsilon is None else None
        if used and (held_back := sum(map(len, shares)) - used):
            self.report(f"{held_back} images were held back: their sums would describe too few patients.")
        return exchange

    def roster(self, round_number: int) -> list[Peer]:
        return [
            Peer(hospital=number, name=f"Hospital {number + 1}", keys=node.identity.public)
            for number, node in enumerate(self.nodes[: len(self._shares)])
        ]

    def answers(self, exchange: Exchange) -> Answers:
        return {hospital: partial(self.answer, exchange, hospital) for hospital in exchange.call.hospitals}

    def answer(self, exchange: Exchange, hospital: int) -> Tensors:
        call = exchange.call.model_copy(update={"offers": exchange.call.offers_for(hospital)})
        tensors = exchange.step.backbone

        def backbone() -> GlobalBackbone:
            if self._loaded is None or self._loaded[0] is not tensors:
                self._before = self._loaded[0] if self._loaded else None
                self._loaded = tensors, self._backbone(self.plan.architecture, tensors)
            if (held := self._held.get(hospital)) is not tensors:
                self._held[hospital] = tensors
                if held is not self._before or exchange.question.backbone_delta is None:
                    self.bytes_sent += size_of(tensors)
            return self._loaded[1]

        question = exchange.question if call.needs_images else None
        progress = self._progress_of(exchange, hospital) if question else no_progress
        here = Premises(
            self.plan,
            self.permissions,
            lambda: self._shares[hospital],
            backbone,
            self.cache,
            progress,
            self._keep(hospital),
            self._pretrained,
        )
        answer, figures = self.nodes[hospital].answer(call, question, here)
        if figures:
            self.own_figures[hospital] = figures
        self.bytes_sent += size_of(call.tensors()) + (size_of(question.tensors()) if question else 0)
        self.bytes_received += size_of(answer)
        return answer

    def test(self, bundle: Bundle, samples: Sequence[Sample]) -> list[Scored]:
        """For each of the model's heads."""
        return score(self.site(samples, bundle), bundle.weights.heads)

    def test_boxes(self, bundle: Bundle, samples: Sequence[Sample]) -> dict[str, float]:
        """At the looser overlap. Empty for a model that draws no boxes."""
        evidence = detection_on(self.site(samples, bundle)) if bundle.card.detection else None
        if evidence is None:
            return {}
        found = evidence.figures[0]
        return {
            "box_precision": found.precision,
            "box_recall": found.recall,
            "box_f1": found.f1,
            "box_map": found.mean_average_precision,
        }

    def features(self, bundle: Bundle, samples: Sequence[Sample]) -> torch.Tensor:
        return self.site(samples, bundle).features(samples)

    def site(self, samples: Sequence[Sample], bundle: Bundle | None = None) -> Site:
        """These images under a model's backbone, or under the pretrained one."""
        plan = bundle.card.plan if bundle else self.plan
        tensors = bundle.weights.backbone if bundle else _pretrained(plan.architecture)[0]
        backbone = self._backbone(plan.architecture, tensors)
        return Site(plan, samples, backbone, self.cache, self.progress, self._keep(-1), self._pretrained)

    def _keep(self, hospital: int) -> Keep:
        return Keep(Path(self._kept.name, str(hospital)))

    def _pretrained(self, name: ArchitectureName) -> GlobalBackbone:
        if (key := (name, self.plan.pixels)) not in self._frozen:
            self._frozen[key] = GlobalBackbone.of(self.plan, name, *_pretrained(name))
        return self._frozen[key]

    def _backbone(self, name: ArchitectureName, tensors: Tensors) -> GlobalBackbone:
        pretrained = _pretrained(name)[0]
        if tensors.keys() == pretrained.keys() and all(tensors[k].equal(v) for k, v in pretrained.items()):
            return self._pretrained(name)
        return GlobalBackbone.of(self.plan, name, tensors, None)

    def _progress_of(self, exchange: Exchange, hospital: int) -> Progress:
        hospitals = exchange.call.hospitals
        title, position = (
            f"Round {exchange.step.round}: {exchange.question.activity}",
            hospitals.index(hospital),
        )

        def progress(activity: str, done: int, total: int) -> None:
            self.progress(title, position * 100 + 100 * done // total, len(hospitals) * 100)

        progress("", 0, 1)
        return progress
