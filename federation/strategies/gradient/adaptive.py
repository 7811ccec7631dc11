"""FedAdam and FedYogi (Reddi et al. 2021): the mean change is the gradient of an optimiser at the hub.

As in the paper's Algorithm 2, there is no bias correction. Buffers never reach it, since nodes send none.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from federation.messages import Message, Tensors
from federation.strategies.base import Memory, Step
from federation.strategies.gradient.fedavg import Changes, FedAvg, moved
from federation.strategies.gradient.training import learning_rate, step_size

BETA_1, BETA_2 = 0.9, 0.99
#: The default rate and the paper's τ, in learning rates of the nodes, whose changes are of that order.
RATE, ADAPTIVITY = 2.0, 0.1


class OptimiserMemory(Memory):
    momentum: Tensors = {}
    variance: Tensors = {}


class Adaptive(FedAvg):
    memory = OptimiserMemory

    @abstractmethod
    def next_variance(self, variance: Tensor, square: Tensor) -> Tensor: ...

    def aggregate(self, step: Step, total: Message) -> Step:
        assert isinstance(total, Changes) and isinstance(step.memory, OptimiserMemory)
        if not total.images:
            return self._evaluate(step)
        plan, before = self.plan, step.memory
        rate = plan.server_learning_rate / learning_rate(plan) if plan.server_learning_rate else RATE
        momentum, variance, changes = {}, {}, {}
        for name, change in total.mean().items():
            size = step_size(plan, name)
            tau = ADAPTIVITY * size
            momentum[name] = BETA_1 * before.momentum.get(name, torch.tensor(0)) + (1 - BETA_1) * change
            variance[name] = self.next_variance(
                before.variance.get(name, torch.tensor(tau**2)), change.square()
            )
            changes[name] = rate * size * momentum[name] / (variance[name].sqrt() + tau)
        return self._evaluate(
            moved(step, changes.items()).then(step.request, momentum=momentum, variance=variance)
        )


class FedAdam(Adaptive):
    def next_variance(self, variance: Tensor, square: Tensor) -> Tensor:
        return BETA_2 * variance + (1 - BETA_2) * square


class FedYogi(Adaptive):
    def next_variance(self, variance: Tensor, square: Tensor) -> Tensor:
        return variance - (1 - BETA_2) * square * (variance - square).sign()
