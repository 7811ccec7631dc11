"""Matched averaging of one stage (Wang et al. 2020), with every layer kept at its width."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from federation.messages import Tensors
from federation.strategies.gradient.wiring import Layer, Wiring

#: Assignment and averaging alternate at most this often in a layer.
_SWEEPS = 3
#: Of twin neurons, such as dead ones, each stays where it is.
_TIE_BREAK = 1e-12


class Matched(NamedTuple):
    average: Tensors
    #: For each hospital, by layer, which of its neurons took each place of the global model.
    orders: list[Tensors]


def matched_average(
    wiring: Wiring, stage: int, known: Tensors, models: Sequence[Tensors], weights: Tensor
) -> Matched:
    """`models` hold the stage's parameters, with the layers of earlier stages already in the global order.

    The average keeps the order of `known`, the global model so far, and so fits its BatchNorm statistics.
    """
    shares = weights / weights.sum()
    orders: list[Tensors] = [{} for _ in models]
    for layer in wiring.layers_in(stage):
        parameters = wiring.stages[stage]
        own = [_neurons(layer, model, parameters) for model in models]
        for each, order in zip(orders, _match(_neurons(layer, known, parameters), own, shares), strict=True):
            each[layer.name] = order
        # This also puts the next layers' inputs in the global order, without which they could not be matched.
        models = [
            wiring.reordered(model, {layer.name: each[layer.name]})
            for model, each in zip(models, orders, strict=True)
        ]
    average = {name: _mean([model[name] for model in models], shares) for name in wiring.stages[stage]}
    return Matched(average, orders)


def _neurons(layer: Layer, model: Tensors, parameters: Sequence[str]) -> Tensor:
    """A row for each neuron: its filter, then its biases and scales in this stage."""
    vectors = [
        model[name][start : start + layer.width, None]
        for name, _, start in layer.slots
        if name in parameters and model[name].ndim == 1
    ]
    return torch.cat([model[f"{layer.name}.weight"].flatten(1), *vectors], dim=1)


def _match(centres: Tensor, neurons: Sequence[Tensor], shares: Tensor) -> list[Tensor]:
    orders = [torch.arange(len(centres))] * len(neurons)
    for _ in range(_SWEEPS):
        before, orders = orders, [_assign(centres, own) for own in neurons]
        if all(map(torch.equal, before, orders)):
            break
        centres = _mean([own[order] for own, order in zip(neurons, orders, strict=True)], shares)
    return orders


def _assign(centres: Tensor, neurons: Tensor) -> Tensor:
    """The Hungarian method on squared distances."""
    # Only this strategy needs its 10 MB.
    from scipy.optimize import linear_sum_assignment

    cost = torch.cdist(centres.double(), neurons.double()).square_()
    cost.diagonal().sub_(_TIE_BREAK)
    return torch.from_numpy(linear_sum_assignment(cost.numpy())[1])


def _mean(values: Sequence[Tensor], shares: Tensor) -> Tensor:
    total = torch.zeros_like(values[0])
    for each, share in zip(values, shares.tolist(), strict=True):
        total.add_(each, alpha=share)
    return total
