"""Class-activation maps (Zhou et al. 2016): Grad-CAM's picture without a gradient, so a graph can hold it."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from federation.models.architectures import Stages
from federation.models.network import Network
from federation.plan import INPUT_SIZE, Reads

if TYPE_CHECKING:
    from federation.models.inference import Model, Reading

#: The share of a cell's features by which the head's inputs are moved.
_STEP = 1e-3


def activation_map(model: "Model", reading: "Reading", label: int) -> np.ndarray | None:
    """Where the image supports one of the task's labels: INPUT_SIZE square, float32 in [0, 1].

    None for a declined image, and for a model that reads a descriptor or only clinical variables.
    """
    if reading.stages is None or model.plan.reads is not Reads.DEEP:
        return None
    network, index = model.explainer(reading, label)
    assert isinstance(network, Network)
    with torch.no_grad():
        return class_activations(network, reading.stages)[index].cpu().numpy()


def class_activations(network: Network, stages: Stages) -> Tensor:
    """Of one image, label x INPUT_SIZE x INPUT_SIZE. A map's peak is 1, unless nothing supports its label."""
    maps = network.feature_maps(stages)
    mean, steps = maps.mean((2, 3)), _STEP * maps[0].flatten(1).T
    here, ahead, behind = (
        _log_odds(network.logits_from_means(each)) for each in (mean, mean + steps, mean - steps)
    )
    # For a linear head both are the cell's part in the score. A vote of neighbours can jump on one side.
    forward, backward = ahead - here, here - behind
    slopes = torch.where(forward.abs() < backward.abs(), forward, backward)
    coarse = slopes.T.unflatten(1, maps.shape[2:]).clamp(min=0)
    fine = functional.interpolate(coarse[None], INPUT_SIZE, mode="bilinear")[0]
    return fine / fine.amax((1, 2), keepdim=True).clamp(min=1e-30)


def _log_odds(logits: Tensor) -> Tensor:
    """Row x label: each label against the rest."""
    own = torch.eye(logits.shape[1], device=logits.device) > 0
    return logits - logits[:, None].masked_fill(own, -1e30).logsumexp(2)
