"""A neck's gradient rounds, with layer-wise aggregation: each part is averaged with weights of its own.

The neck travels in the requests, so the frozen backbone is fetched once and its features stay cached.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from federation.errors import ConferraError
from federation.evaluation.summary import Summary, summarise
from federation.messages import Message, Tensors
from federation.models.architectures import ARCHITECTURES, best_device
from federation.models.necks.base import Neck
from federation.models.necks.catalogue import neck_from
from federation.node.samples import Sample
from federation.node.site import Site, count_patients, labels_of
from federation.plan import RunPlan
from federation.strategies.base import Request
from federation.strategies.gradient.training import training_samples

#: No parameter's change, times its hospital's weight, exceeds this many times the run's images.
_BOUND = 64


class NeckChanges(Message):
    """Each change is multiplied by the weight of its part, which is what its name begins with."""

    weights: Tensors
    parameters: Tensors
    #: Such as BatchNorm's, whose changes have no bound.
    statistics: Tensors


class NeckRequest(Request):
    neck: Tensors
    held_out: tuple[int, ...]

    def module(self, plan: RunPlan) -> Neck:
        """A copy to work on. Tensors of other shapes than the plan implies are refused."""
        copies = {name: tensor.clone() for name, tensor in self.neck.items()}
        try:
            neck = neck_from(copies, ARCHITECTURES[plan.architecture].widths, len(plan.task.labels))
        except RuntimeError as error:
            raise ConferraError(
                "The hub sent tensors that do not fit the run's network and labels."
            ) from error
        return neck.to(best_device())


class TrainNeck(NeckRequest):
    activity = "Training"
    tolerates_dropouts = True

    round: int
    #: Of all hospitals.
    images: int

    @abstractmethod
    def train(self, site: Site, neck: Neck) -> None:
        """In place. The site has only the images to train on."""

    def usable(self, sample: Sample) -> bool:
        return True

    def weight(self, part: str, samples: Sequence[Sample]) -> int:
        return len(samples)

    def share_asked(self, plan: RunPlan) -> float:
        return plan.fraction

    def respond(self, site: Site) -> NeckChanges:
        usable = [s for s in site.samples if s.fold not in self.held_out and self.usable(s)]
        samples, neck = training_samples(replace(site, samples=usable)), self.module(site.plan)
        if samples:
            self.train(replace(site, samples=samples), neck.train().requires_grad_(True))
        return self.changes(neck, samples)

    def blank(self, plan: RunPlan) -> NeckChanges:
        return self.changes(self.module(plan), [])

    def bounds(self, plan: RunPlan, hospitals: int) -> dict[str, float]:
        return {"parameters": _BOUND * self.images}

    def changes(self, neck: Neck, samples: Sequence[Sample]) -> NeckChanges:
        trained = {name: each.cpu() for name, each in neck.state_dict().items() if each.is_floating_point()}
        weights = {part: torch.tensor(self.weight(part, samples)) for part in map(_part, trained)}
        changes = {
            name: ((tensor - self.neck[name]) * weights[_part(name)]).contiguous()
            for name, tensor in trained.items()
        }
        parameters = {name: changes.pop(name) for name, _ in neck.named_parameters()}
        return NeckChanges(weights=weights, parameters=parameters, statistics=changes)


def averaged(neck: Tensors, total: NeckChanges) -> Tensors:
    """A part that nobody gave any weight stays as it is."""
    moved = {
        name: neck[name] + change / total.weights[_part(name)]
        for name, change in (total.parameters | total.statistics).items()
        if total.weights[_part(name)]
    }
    if not all(tensor.isfinite().all() for tensor in moved.values()):
        raise ConferraError("Training diverged. Start a run with a lower learning rate.")
    return neck | moved


def _part(name: str) -> str:
    return name.partition(".")[0]


class WatchNeck(NeckRequest):
    """The held-out figures that an admin follows from round to round, before any calibration."""

    activity = "Evaluating on held-out patients"

    log_prevalence: Tensor

    @abstractmethod
    def evidence(self, site: Site, neck: Neck, batch: Sequence[Sample]) -> Tensor: ...

    @torch.no_grad()
    def respond(self, site: Site) -> Summary:
        samples, neck = site.in_folds(self.held_out), self.module(site.plan)
        scores = [self.evidence(site, neck, batch).mean((2, 3)) for batch in few_at_a_time(site, samples)]
        if not scores:
            return self.blank(site.plan)
        return self._summary(site.plan, (torch.cat(scores) + neck.offsets).cpu(), samples)

    def blank(self, plan: RunPlan) -> Summary:
        return self._summary(plan, torch.empty(0, len(plan.task.labels)), [])

    def _summary(self, plan: RunPlan, logits: Tensor, samples: Sequence[Sample]) -> Summary:
        no_distances, patients = torch.empty(len(samples), 0), count_patients(samples)
        return summarise(plan.task, logits + self.log_prevalence, labels_of(samples), no_distances, patients)


def few_at_a_time(site: Site, samples: Sequence[Sample]) -> Iterator[Sequence[Sample]]:
    size = 64 if best_device().type == "cuda" else 4
    for start in range(0, len(samples), size):
        site.progress("Reading images", start, len(samples))
        yield samples[start : start + size]
