"""One hospital's images under one global backbone: all that a strategy's node half works with."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from federation.messages import Tensors
from federation.methods import ArchitectureName
from federation.models.architectures import Backbone, best_device
from federation.models.descriptors.catalogue import describe
from federation.models.extraction import Extractor
from federation.models.inputs import DESCRIBED, descriptor_width, inputs_of
from federation.models.network import as_batch
from federation.node.cache import Cache
from federation.node.keep import Keep
from federation.node.samples import Sample
from federation.plan import INPUT_SIZE, RunPlan
from federation.progress import Progress


@dataclass(frozen=True)
class GlobalBackbone:
    module: Backbone
    #: Names the weights in the cache on disk. None for weights that change every round.
    cache_key: str | None
    #: Features by picture, for the several phases that use these weights.
    known: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(
        cls, plan: RunPlan, name: ArchitectureName, tensors: Tensors, digest: str | None
    ) -> "GlobalBackbone":
        """`digest` is for pretrained weights, whose features are worth keeping."""
        key = digest if digest is None or plan.pixels == INPUT_SIZE else f"{digest}-{plan.pixels}"
        return cls(Backbone.from_tensors(name, tensors, plan.pixels), key)


@dataclass(frozen=True)
class Site:
    plan: RunPlan
    samples: Sequence[Sample]
    backbone: GlobalBackbone
    cache: Cache
    progress: Progress
    keep: Keep
    #: For any of the plan's architectures.
    pretrained: Callable[[ArchitectureName], GlobalBackbone]
    hospital: int = 0
    #: In a private run, the part of the total's noise that this hospital adds, as a ratio of deviations.
    noise: float = 1

    def under(self, backbone: GlobalBackbone) -> "Site":
        return replace(self, backbone=backbone)

    def in_folds(self, folds: Collection[int]) -> list[Sample]:
        return [sample for sample in self.samples if sample.fold in folds]

    def images(self, samples: Sequence[Sample]) -> Tensor:
        return as_batch([self.cache.picture(sample.picture) for sample in samples]).to(best_device())

    def features(self, samples: Sequence[Sample]) -> Tensor:
        key, known = self.backbone.cache_key, self.backbone.known
        for picture in {sample.picture for sample in samples if sample.picture not in known}:
            if key and (cached := self.cache.features(picture, key)) is not None:
                known[picture] = torch.from_numpy(cached)
        self._compute([sample for sample in samples if sample.picture not in known])
        if not samples:
            return torch.empty(0, self.backbone.module.architecture.features)
        return torch.stack([known[sample.picture] for sample in samples])

    def inputs(self, samples: Sequence[Sample]) -> Tensor:
        """What the head reads."""
        features, descriptors = partial(self.features, samples), partial(self.descriptors, samples)
        values = [sample.values for sample in samples]
        return inputs_of(self.plan, self.backbone.module, features, descriptors, values)

    def descriptors(self, samples: Sequence[Sample]) -> Tensor:
        """No columns, unless the head reads a descriptor."""
        described = torch.empty(len(samples), descriptor_width(self.plan))
        for row, sample in enumerate(samples if self.plan.reads in DESCRIBED else ()):
            vector = self.cache.features(sample.picture, self.plan.reads)
            if vector is None:
                self.progress("Describing images", row, len(samples))
                vector = describe(self.plan.reads, self.cache.picture(sample.picture))
                self.cache.add_features([sample.picture], self.plan.reads, vector[None])
            described[row] = torch.from_numpy(vector)
        return described

    def _compute(self, samples: Sequence[Sample]) -> None:
        if not samples:
            return
        # Built anew each time, so that no second copy of the weights outlives the job.
        extractor = Extractor(self.backbone.module)
        samples = list({sample.picture: sample for sample in samples}.values())
        for start in range(0, len(samples), extractor.batch_size):
            self.progress("Computing features", start, len(samples))
            batch = samples[start : start + extractor.batch_size]
            features = extractor(self.images(batch))
            pictures = [sample.picture for sample in batch]
            self.backbone.known.update(zip(pictures, features, strict=True))
            if self.backbone.cache_key:
                self.cache.add_features(pictures, self.backbone.cache_key, features.numpy())


def labels_of(samples: Sequence[Sample]) -> Tensor:
    return torch.tensor([sample.entry.label for sample in samples], dtype=torch.int64)


def count_patients(samples: Sequence[Sample]) -> int:
    return len({sample.patient for sample in samples})


def patients_by_label(plan: RunPlan, samples: Sequence[Sample]) -> Tensor:
    pairs = {(sample.entry.label, sample.patient) for sample in samples}
    labels = torch.tensor([label for label, _ in pairs], dtype=torch.int64)
    return labels.bincount(minlength=len(plan.task.labels))
