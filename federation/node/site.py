"""One hospital's images under one global backbone: all that a strategy's node half works with."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from federation.models.architectures import Backbone, best_device
from federation.models.network import as_batch
from federation.node.archive import Sample
from federation.node.cache import Cache
from federation.plan import RunPlan
from federation.progress import Progress


@dataclass(frozen=True)
class GlobalBackbone:
    module: Backbone
    #: Names the weights in the feature cache. None for weights that change every round.
    cache_key: str | None


@dataclass(frozen=True)
class Site:
    plan: RunPlan
    samples: Sequence[Sample]
    backbone: GlobalBackbone
    cache: Cache
    progress: Progress

    def in_folds(self, folds: Collection[int]) -> list[Sample]:
        return [sample for sample in self.samples if sample.fold in folds]

    def images(self, samples: Sequence[Sample]) -> Tensor:
        return as_batch([self.cache.picture(sample.picture) for sample in samples]).to(best_device())

    def features(self, samples: Sequence[Sample]) -> Tensor:
        key = self.backbone.cache_key
        features = torch.empty(len(samples), self.backbone.module.architecture.features)
        missing = []
        for row, sample in enumerate(samples):
            if key and (cached := self.cache.features(sample.picture, key)) is not None:
                features[row] = torch.from_numpy(cached)
            else:
                missing.append(row)
        # Small batches stay in a processor's cache; a GPU wants large ones.
        size = 64 if best_device().type == "cuda" else 4
        module = self.backbone.module.to(best_device())
        for start in range(0, len(missing), size):
            self.progress("Computing features", start, len(missing))
            rows = missing[start : start + size]
            with torch.no_grad():
                features[rows] = module(self.images([samples[row] for row in rows])).features().cpu()
            if key:
                self.cache.add_features([samples[row].picture for row in rows], key, features[rows].numpy())
        return features


def labels_of(samples: Sequence[Sample]) -> Tensor:
    return torch.tensor([sample.entry.label for sample in samples], dtype=torch.int64)


def count_patients(samples: Sequence[Sample]) -> int:
    return len({sample.patient for sample in samples})
