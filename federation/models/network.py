"""A backbone with a linear head: the one shape that every model version has."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from federation.data.boxes import Box
from federation.messages import Message
from federation.models.architectures import Backbone, Stages, best_device, has_native_bfloat16
from federation.models.lenses.catalogue import Lens
from federation.models.necks.detector import Detector
from federation.models.opinion import FoundBox
from federation.models.preprocessing import INPUT_SIZE


class Spread(Message):
    """The mean and deviation of each feature over a set of images."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def from_sums(cls, images: Tensor, sums: Tensor, squares: Tensor) -> "Spread":
        mean = sums / images
        variance = (squares / images - mean.square()).clamp(min=0)
        # A channel that hardly ever fires would otherwise dominate whenever it does.
        floor = 0.01 * variance.median(dim=-1, keepdim=True).values + 1e-12
        return cls(mean=mean.float(), deviation=(variance + floor).sqrt().float())

    @classmethod
    def of(cls, rows: Tensor) -> "Spread":
        rows = rows.double()
        return cls.from_sums(rows.new_tensor(len(rows)), rows.sum(0), rows.square().sum(0))

    def standardise(self, features: Tensor) -> Tensor:
        """Features past those that this describes are dropped."""
        return (features[..., : self.mean.shape[-1]] - self.mean) / self.deviation

    def pick(self, index: int | slice | Tensor) -> "Spread":
        return Spread(mean=self.mean[index], deviation=self.deviation[index])


class Head(Message):
    """A linear layer on standardised features. `weight` and `bias` may stack several such layers."""

    spread: Spread
    weight: Tensor
    bias: Tensor
    #: What the layer reads of the standardised features, if not they themselves.
    lens: Lens | None = None

    @classmethod
    def blank(cls, spread: Spread, labels: int) -> "Head":
        return cls(spread=spread, weight=torch.zeros(labels, len(spread.mean)), bias=torch.zeros(labels))

    def prepared(self, inputs: Tensor) -> Tensor:
        standardised = self.spread.standardise(inputs)
        return standardised if self.lens is None else self.lens(standardised)

    def logits(self, inputs: Tensor) -> Tensor:
        return functional.linear(self.prepared(inputs), self.weight, self.bias)

    def with_layer(self, weight: Tensor, bias: Tensor) -> "Head":
        return Head(spread=self.spread, weight=weight, bias=bias, lens=self.lens)

    def given(self, last_inputs: Tensor) -> "Head":
        """Of the other inputs alone, for a patient whose clinical variables are these."""
        if not len(last_inputs):
            return self
        rest = len(self.spread.mean) - len(last_inputs)
        known = self.spread.pick(slice(rest, None)).standardise(last_inputs)
        bias = self.bias + self.weight[:, rest:] @ known
        return Head(spread=self.spread.pick(slice(rest)), weight=self.weight[:, :rest], bias=bias)

    def scaled(self, temperature: float, offsets: Tensor | float = 0) -> "Head":
        bias = (self.bias * temperature + offsets).float()
        return self.with_layer(self.weight * temperature, bias)

    def mixed(self, matrix: Tensor) -> "Head":
        """Followed by a second linear layer, label x (label, then an offset)."""
        mix, offsets = matrix[..., :-1].float(), matrix[..., -1].float()
        return self.with_layer(mix @ self.weight, (mix @ self.bias[..., None])[..., 0] + offsets)

    def pick(self, index: int | None) -> "Head":
        return self.with_layer(self.weight[index], self.bias[index])


class Network(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.mean = nn.Buffer(head.spread.mean)
        self.deviation = nn.Buffer(head.spread.deviation)
        self.weight = nn.Parameter(head.weight.clone(), requires_grad=False)
        self.bias = nn.Parameter(head.bias.clone(), requires_grad=False)
        self.lens = head.lens and head.lens.to(best_device())

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.backbone.for_head(images))

    def rough_logits(self, images: Tensor) -> Tensor:
        """In bfloat16 where that is faster and was measured to agree. Never for an opinion."""
        is_heavy = self.backbone.architecture.is_transformer or isinstance(self.backbone.neck, Detector)
        is_worthwhile = is_heavy and has_native_bfloat16()
        with torch.autocast("cpu", torch.bfloat16, enabled=is_worthwhile):
            stages = self.backbone.for_head(images)
        return self.logits(stages._replace(maps=[stage.float() for stage in stages.maps]))

    def logits(self, stages: Stages) -> Tensor:
        return self.logits_from_means((stages.pooled() - self.mean) / self.deviation)

    def boxes(self, stages: Stages) -> list[FoundBox]:
        """Those that a detector finds in the first image."""
        detector = self.backbone.neck
        if not isinstance(detector, Detector) or not stages.findings or stages.findings.candidates is None:
            return []
        rows = detector.boxes(stages.findings.candidates[0], float(detector.threshold)).tolist()
        return [FoundBox.model_validate(dict(zip((*Box._fields, "score"), row, strict=True))) for row in rows]

    def feature_maps(self, stages: Stages) -> Tensor:
        """Every stage on one grid, standardised: the layer whose mean the head reads, for Grad-CAM."""
        maps = stages.findings.evidence if stages.findings else stages.on_one_grid()
        if self.backbone.architecture.is_transformer and not stages.findings:
            maps = maps - self._marks_of_position
        return (maps - self.mean[:, None, None]) / self.deviation[:, None, None]

    def logits_from_maps(self, maps: Tensor) -> Tensor:
        return self.logits_from_means(maps.mean((2, 3)))

    def logits_from_means(self, standardised: Tensor) -> Tensor:
        inputs = standardised if self.lens is None else self.lens(standardised)
        return functional.linear(inputs, self.weight, self.bias)

    @cached_property
    def _marks_of_position(self) -> Tensor:
        """What a transformer's position embeddings leave in each cell, which would band every map alike.

        A blank image shows nothing else. The marks average to zero, so removing them changes no score.
        """
        with torch.no_grad():
            maps = self.backbone(self.mean.new_full((1, 3, INPUT_SIZE, INPUT_SIZE), 0.5)).on_one_grid()
        return maps - maps.mean((2, 3), keepdim=True)


def as_batch(pictures: Sequence[np.ndarray]) -> Tensor:
    """Prepared pictures, grey or RGB, as N x 3 x H x W in [0, 1]."""
    planes = [torch.from_numpy(np.atleast_3d(picture)).expand(-1, -1, 3) for picture in pictures]
    return torch.stack(planes).permute(0, 3, 1, 2) / 255
