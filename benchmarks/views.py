"""Other ways to turn a training image into features than the default's, for `benchmarks.recipes`."""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.folds import Folds
from federation.data.splits import ALL_FOLDS
from federation.models.architectures import Backbone, has_native_bfloat16
from federation.models.network import Spread, as_batch
from federation.models.pretrained import pretrained_weights
from federation.node.cache import Cache
from federation.node.samples import Sample
from federation.plan import INPUT_SIZE, ArchitectureName
from federation.strategies.ridge import ridge, upper_triangle

View = Callable[[Tensor], Tensor]


def features(view: View, samples: Sequence[Sample], store: Cache) -> Tensor:
    key = f"view-{view.__name__}"
    missing = [sample.picture for sample in samples if store.features(sample.picture, key) is None]
    for start in range(0, len(missing), 4):
        pictures = missing[start : start + 4]
        with torch.no_grad(), quickly():
            rows = view(as_batch([store.picture(picture) for picture in pictures]))
        store.add_features(pictures, key, rows.float().numpy())
    return torch.from_numpy(np.array([store.features(sample.picture, key) for sample in samples]))


def quickly() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16())


@cache
def backbone(name: ArchitectureName = ArchitectureName.DINOV2_S, pixels: int = INPUT_SIZE) -> Backbone:
    return Backbone.from_tensors(name, pretrained_weights(name), pixels).cpu()


def shifted(images: Tensor) -> Tensor:
    """As from another source: framed more tightly, which also softens it, and with less contrast."""
    cropped = functional.interpolate(images[..., 8:-24, 12:-12], INPUT_SIZE, mode="bilinear")
    return backbone()(0.15 + 0.8 * cropped).pooled()


def enlarged(images: Tensor) -> Tensor:
    return backbone(pixels=308)(images).pooled()


def resnet50(images: Tensor) -> Tensor:
    return backbone(ArchitectureName.RESNET50)(images).pooled()


@cache
def _convnext() -> nn.Module:
    return timm.create_model("convnext_tiny.fb_in22k", pretrained=True, features_only=True).eval()


def convnext(images: Tensor) -> Tensor:
    coloured = (images - backbone().colour_mean) / backbone().colour_deviation
    maps = _convnext()(coloured.contiguous(memory_format=torch.channels_last))
    return torch.cat([stage.float().mean((2, 3)) for stage in maps], dim=1)


def poolings(images: Tensor) -> Tensor:
    """Each channel's deviation, its maximum, and its mean over the middle."""
    maps = torch.cat(backbone()(images).maps, dim=1).float()
    return torch.cat([maps.std((2, 3)), maps.amax((2, 3)), maps[..., 3:13, 3:13].mean((2, 3))], dim=1)


def last_inputs(images: Tensor) -> Tensor:
    """The tokens that enter the last block."""
    body: Any = backbone().body
    tokens: list[Tensor] = []
    with body.blocks[-1].register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0])):
        backbone()(images)
    return tokens[0].flatten(1)


def fine_tuned(tokens: Tensor, means: Tensor, folds: Folds) -> Tensor:
    """Held-out scores after an epoch on the last block and the head, which starts as the ridge's."""
    body: Any = backbone().body
    width, spread = body.embed_dim, Spread.of(means)
    tokens, design = (
        tokens.unflatten(1, (-1, width)),
        functional.pad(spread.standardise(means), (0, 1), value=1),
    )
    weights, targets = 1 / folds.labels.bincount(), functional.one_hot(folds.labels).float()

    def score(block: nn.Module, head: Tensor, rows: Tensor) -> Tensor:
        with quickly():
            last = body.norm(block(tokens[rows]))[:, 1:].float().mean(1)
        return spread.standardise(torch.cat([means[rows, :-width], last], 1)) @ head[:, :-1].T + head[:, -1]

    torch.manual_seed(0)
    scores = torch.empty_like(targets)
    for fold in ALL_FOLDS:
        seen, unseen = (folds.folds != fold).nonzero()[:, 0], (folds.folds == fold).nonzero()[:, 0]
        weighted = (design[seen] * weights[folds.labels[seen], None]).T
        gram = (weighted @ design[seen]).take(upper_triangle(len(weighted)))
        head = ridge(gram, weighted @ targets[seen], [1])[0].requires_grad_()
        block = copy.deepcopy(body.blocks[-1]).requires_grad_()
        optimiser = torch.optim.Adam(
            [{"params": block.parameters()}, {"params": [head], "lr": 1e-5}], lr=5e-5
        )
        for rows in seen[torch.randperm(len(seen))].split(8):
            optimiser.zero_grad()
            # A ridge's scores lie between 0 and 1, and need about this temperature.
            functional.cross_entropy(5 * score(block, head, rows), folds.labels[rows], weights).backward()
            optimiser.step()
        with torch.no_grad():
            scores[unseen] = torch.cat([score(block, head, rows) for rows in unseen.split(8)])
    return scores.double()
