"""Is this image of the kind, and from a source, that the model knows?

Distances use each feature's mean and deviation alone. A full covariance would tell which images trained it.
"""

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from federation.data.tasks import Modality
from federation.evaluation.summary import DISTANCE_EDGES
from federation.models.architectures import Architecture
from federation.models.looks import Array
from federation.models.network import Spread

FAMILIAR_SHARE = 0.99
#: As multiples of the held-out median. A few odd training images must not make every source familiar.
UNFAMILIAR_AT_LATEST = 1.6
#: Chest films differ little from one another, so another hospital's lie further out than another CT does.
WRONG_KIND = {Modality.XRAY: 3.5, Modality.CT: 2.6, Modality.PAP: 1.8}


def distances(features: Tensor, spread: Spread, architecture: Architecture) -> Tensor:
    """Images x (source, kind). Every feature tells the source; the deepest third tells the kind."""
    squares = spread.standardise(features).square()
    deepest = sum(architecture.widths[-(len(architecture.widths) // 3) :])
    kind = squares[:, architecture.head_features - deepest : architecture.head_features]
    return torch.stack([squares.mean(1), kind.mean(1)], dim=1).sqrt()


class Gate(BaseModel):
    model_config = ConfigDict(frozen=True)

    unfamiliar_from: float
    wrong_kind_from: float

    @classmethod
    def fit(cls, held_out_distances: Tensor, modality: Modality) -> "Gate":
        source, kind = held_out_distances
        return cls(
            unfamiliar_from=min(
                _quantile(source, FAMILIAR_SHARE), UNFAMILIAR_AT_LATEST * _quantile(source, 0.5)
            ),
            wrong_kind_from=WRONG_KIND[modality] * _quantile(kind, 0.5),
        )

    # Written so that a NaN fails both.

    def knows_kind(self, distance: Array) -> Array:
        """If not, the image is declined."""
        return distance < self.wrong_kind_from

    def knows_source(self, distance: Array) -> Array:
        """If not, the image is unfamiliar and gets no verdict."""
        return distance < self.unfamiliar_from


def _quantile(histogram: Tensor, share: float) -> float:
    index = int(torch.searchsorted(histogram.cumsum(0).double(), share * int(histogram.sum())))
    return float(DISTANCE_EDGES[min(index, len(DISTANCE_EDGES) - 1)])
