"""The hub's half of compressed rounds: it reads rounded updates, and moves the model by a 4-bit change."""

from dataclasses import replace

from federation.errors import ConferraError
from federation.messages import Message
from federation.models.deltas import Delta
from federation.strategies.base import Result, Step
from federation.strategies.gradient.fedavg import Changes, Train
from federation.strategies.wrappers import Wrapper


class Compressed(Wrapper):
    def advance(self, step: Step, total: Message) -> Step | Result:
        # Strategies make requests from earlier ones, and a change belongs to one step only.
        step = _telling(step, None)
        if not (isinstance(request := step.request, Train) and isinstance(total, Changes)):
            return self.inner.advance(step, total)
        grid = request.grid(self.plan)
        if request.summable and not grid.holds(total.backbone):
            if grid.is_wide:
                raise ConferraError("Too many images have joined since the run began. Start a new run.")
            return step.then(request.model_copy(update={"is_wide": True}), wide_updates=True)
        restored = total.model_copy(update={"backbone": grid.restored(total.backbone)})
        following = self.inner.advance(step, restored)
        assert isinstance(following, Step)
        delta = Delta.between(step.backbone, following.backbone)
        return _telling(replace(following, backbone=delta.applied_to(step.backbone)), delta)


def _telling(step: Step, delta: Delta | None) -> Step:
    return step.then(step.request.model_copy(update={"backbone_delta": delta}))
