"""The Gaussian mechanism: sums that one patient can move by a length of at most 1, with noise added."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from federation.data.splits import FOLDS
from federation.messages import Message, Tensors
from federation.node.samples import Sample
from federation.node.site import Site
from federation.plan import RunPlan
from federation.privacy.budget import Shares
from federation.privacy.noise import gaussian_deviation, secret_normal
from federation.strategies.base import Request

#: What the survey leaves of the budget. Training and assessment read different patients, so each has it.
AFTER_SURVEY = 0.65


class NoisySums(Message):
    hospitals: Tensor
    #: Exact, since a drawing is nobody.
    synthetic_images: Tensor
    sums: Tensors


class NoisyRequest(Request):
    #: How the share is divided among the parts: a longer part gets less noise. The squares sum to 1.
    lengths: ClassVar[dict[str, float]]

    @abstractmethod
    def share_of_budget(self, plan: RunPlan) -> Shares: ...

    @abstractmethod
    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]: ...

    @abstractmethod
    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        """Each part's weighted sum, over images that each have a length of at most 1 in it."""

    def respond(self, site: Site) -> NoisySums:
        shares, update = self.share_of_budget(site.plan), self.blank(site.plan)
        samples = site.in_folds([fold for fold in range(FOLDS) if shares.of_fold(fold)])
        images = Counter(sample.patient for sample in samples)
        # A patient's images together weigh 1.
        weights = torch.tensor([1 / images[sample.patient] for sample in samples], dtype=torch.float64)
        exact = self.exact(site, samples, weights) if samples else update.sums
        deviation = gaussian_deviation(site.plan, max(shares)) * site.noise
        return NoisySums(
            hospitals=torch.tensor(1),
            synthetic_images=torch.tensor(sum(sample.synthetic for sample in samples)),
            sums={
                name: exact[name] + secret_normal(zeros) * deviation / self.lengths[name]
                for name, zeros in update.sums.items()
            },
        )

    def blank(self, plan: RunPlan) -> NoisySums:
        sums = {name: torch.zeros(shape, dtype=torch.float64) for name, shape in self.shapes(plan).items()}
        return NoisySums(hospitals=torch.tensor(0), synthetic_images=torch.tensor(0), sums=sums)

    def noise_in(self, plan: RunPlan, total: NoisySums, part: str) -> float:
        """The deviation of each value of the total."""
        hospitals = int(total.hospitals)
        spread = math.sqrt(hospitals / (hospitals - 1) if plan.secure_aggregation else hospitals)
        return gaussian_deviation(plan, max(self.share_of_budget(plan))) * spread / self.lengths[part]


def lengths(**squares: float) -> dict[str, float]:
    return {name: math.sqrt(square / sum(squares.values())) for name, square in squares.items()}


def unit_rows(rows: Tensor) -> Tensor:
    return torch.nn.functional.normalize(rows.double(), dim=1)
