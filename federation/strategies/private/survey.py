"""How many patients there are, and where their features lie: all that standardising and the gate need.

Exact means and deviations have no bounded sensitivity. So the hub starts from those of synthetic drawings,
and corrects them a few times from the patients' directions, as in CoinPress (Biswas et al. 2020).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.synthetic import SYNTHETIC_TASKS, draw, synthetic_png
from federation.data.tasks import BUILT_IN_TASKS
from federation.errors import ConferraError
from federation.imaging.reader import read_image
from federation.messages import Tensors
from federation.models.architectures import Backbone, best_device
from federation.models.card import Cohort
from federation.models.network import Spread, as_batch
from federation.models.preprocessing import prepare
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.plan import MIN_CELL, RunPlan
from federation.privacy.budget import Shares
from federation.strategies.private.sums import NoisyRequest, NoisySums, lengths, unit_rows

COUNT_SHARE = 0.05
LOCATE_SHARE, CORRECTIONS = 0.1, 3
DRAWINGS = 24
#: Distances are reported as logarithms, and count as at most this far from what is expected.
_LOG_RANGE = 1.5


class CountPatients(NoisyRequest):
    name = "private-count"
    activity = "Counting patients"
    lengths = lengths(labels=4, traits=1)

    def share_of_budget(self, plan: RunPlan) -> Shares:
        return Shares(COUNT_SHARE, COUNT_SHARE)

    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]:
        return {"labels": (len(plan.task.labels),), "traits": (2,)}

    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        traits = torch.tensor([[sample.colour, not sample.has_patient_id] for sample in samples]).double()
        labels = functional.one_hot(labels_of(samples), len(site.plan.task.labels)).double()
        return {"labels": weights @ labels, "traits": weights @ (2 * traits - 1) / math.sqrt(2)}

    def cohort(self, plan: RunPlan, total: NoisySums) -> Cohort:
        """Each patient counts as one image, and a trait as everyone's or nobody's."""
        counts, noise = total.sums["labels"], self.noise_in(plan, total, "labels")
        by_label = (counts.mean() + shrunk(counts - counts.mean(), noise)).round().clamp(min=MIN_CELL).long()
        if counts.sum() < 2 * len(counts) ** 0.5 * noise:
            raise ConferraError(
                f"There are too few patients for epsilon {plan.epsilon:g}: noise drowns them."
            )
        patients = int(by_label.sum())
        colour, without_id = ((total.sums["traits"] > 0) * patients).tolist()
        return Cohort(
            hospitals=int(total.hospitals),
            patients=patients,
            images_by_label=tuple(by_label.tolist()),
            images_without_patient=without_id,
            colour_images=colour,
            synthetic_images=int(total.synthetic_images),
        )


class Locate(NoisyRequest):
    name = "private-locate"
    activity = "Computing features"
    lengths = lengths(direction=7, magnitude=2, distance=1)

    spread: Spread
    corrections_left: int

    def share_of_budget(self, plan: RunPlan) -> Shares:
        return Shares(LOCATE_SHARE, LOCATE_SHARE)

    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]:
        return {"direction": self.spread.mean.shape, "magnitude": self.spread.mean.shape, "distance": (1,)}

    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        offsets = self.spread.standardise(site.features(samples))
        directions, distance = unit_rows(offsets), offsets.square().mean(1, keepdim=True).sqrt()
        return {
            "direction": weights @ directions,
            "magnitude": weights @ directions.abs(),
            "distance": weights @ as_report(distance),
        }

    def corrected(self, plan: RunPlan, total: NoisySums, patients: int) -> tuple[Spread, float]:
        """The better spread, and the noise left in its mean, in deviations of a feature."""
        features = len(self.spread.mean)
        noise = {part: self.noise_in(plan, total, part) / patients for part in self.lengths}
        direction = shrunk(total.sums["direction"] / patients, noise["direction"])
        scale = self.spread.deviation * from_report(total.sums["distance"] / patients)
        # What the shared direction does not account for is the patients' own scatter.
        scatter = math.sqrt(max(1 - float(direction.square().sum()), 0.05))
        deviation = scale * scatter
        if not self.corrections_left:
            magnitude = total.sums["magnitude"] / patients
            uneven = shrunk(magnitude - magnitude.mean(), noise["magnitude"])
            deviation *= (1 + uneven / magnitude.mean().clamp(min=0.4 / math.sqrt(features))).clamp(min=0.3)
        mean = self.spread.mean + scale * math.sqrt(features) * direction
        blur = noise["direction"] * math.sqrt(features) / scatter
        return Spread(mean=mean.float(), deviation=deviation.float()), blur


def shrunk(noisy: Tensor, deviation: float | Tensor) -> Tensor:
    """Less the part of its length that noise accounts for (James and Stein 1961)."""
    return noisy * (1 - deviation**2 / noisy.square().mean(-1, keepdim=True)).clamp(min=0)


def as_report(distances: Tensor) -> Tensor:
    return (distances.double().log() / _LOG_RANGE).clamp(-1, 1)


def from_report(mean: Tensor) -> Tensor:
    return (mean.clamp(-1, 1) * _LOG_RANGE).exp()


def drawn_spread(plan: RunPlan, pretrained: Tensors) -> Spread:
    task = next(
        BUILT_IN_TASKS[n] for n in SYNTHETIC_TASKS if BUILT_IN_TASKS[n].modality is plan.task.modality
    )
    drawings = [draw(task.name, task.labels[seed % len(task.labels)], seed) for seed in range(DRAWINGS)]
    pictures = [prepare(read_image(synthetic_png(drawing.pixels)).scans[0], task) for drawing in drawings]
    with torch.no_grad():
        backbone = Backbone.from_tensors(plan.architecture, pretrained, plan.pixels)
        features = backbone(as_batch(pictures).to(best_device())).features().cpu()
    variance = features.var(0)
    return Spread(mean=features.mean(0), deviation=(variance + 0.1 * variance.mean() + 1e-12).sqrt())
