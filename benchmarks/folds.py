"""The analytic head on pooled features, for trying recipes: it equals the one that is solved from sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from federation.data.splits import ALL_FOLDS
from federation.models.network import Head, Spread
from federation.strategies import calibration
from federation.strategies.ridge import RIDGE_STRENGTHS


@dataclass(frozen=True)
class Folds:
    labels: Tensor
    folds: Tensor

    def logits(
        self,
        trained_on: Sequence[Tensor],
        shown: Sequence[Tensor],
        strengths: Sequence[float] = RIDGE_STRENGTHS,
        weights: Tensor | None = None,
    ) -> Tensor:
        """For each of `shown`, every image's calibrated logits from a head that never saw its fold.

        Both are lists of views, each images x features. The first of `trained_on` standardises, and
        the first of `shown` calibrates.
        """
        return self.calibrated(self.scores(trained_on, shown, strengths, weights))

    def scores(
        self,
        trained_on: Sequence[Tensor],
        shown: Sequence[Tensor],
        strengths: Sequence[float],
        weights: Tensor | None = None,
    ) -> Tensor:
        """Strength x view x image x label. Solved among the images, which are fewer than the features."""
        spread, targets = Spread.of(trained_on[0]), functional.one_hot(self.labels).float()
        weights = torch.ones(len(targets)) if weights is None else weights
        weights = (weights / (targets @ (weights @ targets))).repeat(len(trained_on))
        targets, folds = targets.repeat(len(trained_on), 1), self.folds.repeat(len(trained_on))
        design = spread.standardise(torch.cat([*trained_on]))
        among, across = design @ design.T, spread.standardise(torch.stack([*shown])) @ design.T
        scores = torch.empty(len(strengths), *across.shape[:2], targets.shape[1])
        for fold in ALL_FOLDS:
            seen, unseen = folds != fold, self.folds == fold
            shares, kernel = weights[seen] / weights[seen].sum(), among[seen][:, seen]
            middle, mean = shares @ kernel, shares @ targets[seen]
            kernel, new = (
                rows - middle - ((rows - middle) @ shares)[..., None]
                for rows in (kernel, across[:, unseen][..., seen])
            )
            for index, strength in enumerate(strengths):
                factor = torch.linalg.cholesky(kernel + (strength / shares).diag())
                scores[index][:, unseen] = new @ torch.cholesky_solve(targets[seen] - mean, factor) + mean
        return scores.double()

    def calibrated(self, scores: Tensor) -> Tensor:
        """Chooses among the candidates on the first axis, then scales, as a run's last phases do."""
        count, smoothing = scores.shape[-1], 2 / (len(self.labels) + 2)
        offsets = (self.labels.bincount() / len(self.labels)).log()
        losses = [
            functional.cross_entropy(each * temperature + offsets, self.labels, label_smoothing=smoothing)
            for each in scores[:, 0]
            for temperature in calibration.TEMPERATURES
        ]
        best, temperature = calibration.best_candidate(
            calibration.TemperatureLosses(losses=torch.stack(losses).view(len(scores), -1))
        )
        scaled = scores[best] * temperature + offsets
        matrices: calibration.TryMatrices | Tensor = calibration.TryMatrices(
            folds=ALL_FOLDS,
            heads=Head.blank(Spread.of(scaled[0]), count),
            trials=torch.eye(count, count + 1).double().repeat(1 + len(ALL_FOLDS), 1, 1, 1),
            smoothing=smoothing,
            exchanges_left=calibration.EXCHANGES - 1,
        )
        while not isinstance(matrices, Tensor):
            curvature = matrices.curvature(scaled[0], self.labels, self.folds)
            matrices = calibration.improve_matrices(matrices, curvature)
        padded = functional.pad(scaled, (0, 1), value=1)
        return torch.einsum("vnj,nkj->vnk", padded, matrices[1 + self.folds])
