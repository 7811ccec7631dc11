"""The analytic head from noisy moments, in a public random subspace where the noise is bearable."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import TRAINED_SHARE
from federation.messages import Tensors
from federation.models.card import Cohort
from federation.models.network import Head, Spread
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.plan import RunPlan
from federation.privacy.budget import Shares
from federation.strategies.private.sums import (
    AFTER_SURVEY,
    NoisyRequest,
    NoisySums,
    lengths,
    unit_rows,
)

DIMENSIONS = 512
#: As a share of the largest eigenvalue that noise alone would give.
RIDGE_STRENGTH = 0.7
#: The squared length of the mean of one label's directions.
_TYPICAL_SQUARE = 0.1


class NoisyMoments(NoisyRequest):
    name = "private-moments"
    activity = "Summing features"
    lengths = lengths(by_label=3, gram=2)

    spread: Spread
    #: Feature x dimension.
    projection: Tensor

    @classmethod
    def around(cls, spread: Spread, seed: int) -> "NoisyMoments":
        random = torch.randn(len(spread.mean), DIMENSIONS, generator=torch.Generator().manual_seed(seed))
        return cls(spread=spread, projection=torch.linalg.qr(random).Q)

    def share_of_budget(self, plan: RunPlan) -> Shares:
        return Shares(trained=AFTER_SURVEY, held_out=0)

    def shapes(self, plan: RunPlan) -> dict[str, tuple[int, ...]]:
        return {"by_label": (len(plan.task.labels), DIMENSIONS), "gram": (DIMENSIONS, DIMENSIONS)}

    def exact(self, site: Site, samples: Sequence[Sample], weights: Tensor) -> Tensors:
        directions = unit_rows(self.spread.standardise(site.features(samples)) @ self.projection)
        labels = functional.one_hot(labels_of(samples), len(site.plan.task.labels)).double()
        weighted = directions * weights[:, None]
        return {"by_label": labels.T @ weighted, "gram": directions.T @ weighted}

    def solve(self, plan: RunPlan, total: NoisySums, cohort: Cohort) -> Head:
        """Scores as if all labels were equally common."""
        patients = TRAINED_SHARE * torch.tensor(cohort.images_by_label).double()[:, None]
        means, noise = total.sums["by_label"] / patients, self.noise_in(plan, total, "by_label") / patients
        values, vectors = torch.linalg.eigh((total.sums["gram"] + total.sums["gram"].T) / 2)
        floor = self.noise_in(plan, total, "gram") * math.sqrt(2 * DIMENSIONS)
        inverse = patients.sum() / (torch.where(values > 1.05 * floor, values, 0) + RIDGE_STRENGTH * floor)
        # A rare label's mean is the noisiest, and would otherwise win at random.
        trust = 1 / (1 + noise**2 * DIMENSIONS / _TYPICAL_SQUARE).sqrt()
        weight = means @ (vectors * inverse) @ vectors.T
        # Noise lengthens every mean. What is left after taking that off counts as far as it is reliable.
        squares = (weight * means).sum(1, keepdim=True) - noise**2 * inverse.sum()
        reliability = 1 / (1 + 2 * DIMENSIONS * (noise.max() ** 2 / _TYPICAL_SQUARE) ** 2)
        weight, bias = (part * trust / trust.max() for part in (weight, -reliability * squares / 2))
        # Standardised features have about this length where the sums had directions.
        on_features = weight.float() @ self.projection.T / math.sqrt(DIMENSIONS)
        return Head(spread=self.spread, weight=on_features, bias=bias.flatten().float())
