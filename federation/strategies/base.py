"""What every strategy is made of. A strategy knows no transport.

A phase is a request class: its `respond` is the node half. The hub half is a strategy's `advance`, which
sees only the total of the updates.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from torch import Tensor

from federation.messages import Message, Tensors
from federation.models.bundle import Bundle
from federation.models.card import Cohort
from federation.models.network import Head, Spread
from federation.node.site import Site
from federation.plan import RunPlan
from federation.privacy.budget import Shares


class Question(Message, ABC):
    #: Names the phase on the wire and in the database.
    name: ClassVar[str]
    #: Tells an admin what the hospitals are doing.
    activity: ClassVar[str]
    #: The hub needs only the total, so the updates can be masked.
    summable: ClassVar[bool] = True
    #: The total of any of the hospitals is safe to read, not only that of all.
    tolerates_dropouts: ClassVar[bool] = False

    @abstractmethod
    def blank(self, plan: RunPlan) -> Message:
        """The update of a hospital with no images. Every update has its names, shapes and types."""

    def bounds(self, plan: RunPlan, hospitals: int) -> dict[str, float]:
        """For an update's large fields, a size that no value exceeds. It halves their masked bytes."""
        return {}


class Request(Question):
    #: Only the run's fraction of the hospitals is asked.
    sampled: ClassVar[bool] = False

    @abstractmethod
    def respond(self, site: Site) -> Message:
        """A hospital's update: tensors only, already weighted, so that the hub just adds them up."""

    def combine(self, plan: RunPlan, updates: Sequence[Tensors]) -> Message:
        """Stands in for the total, if the updates are not summable."""
        raise NotImplementedError

    def share_of_budget(self, plan: RunPlan) -> Shares | None:
        """What the update costs of a private run's budget; None if it is not differentially private."""
        return None


class FeatureSums(Message):
    """One row for each fold."""

    images: Tensor
    sums: Tensor
    squares: Tensor


class Memory(Message):
    """What the hub half carries from phase to phase. Nodes never see it."""

    cohort: Cohort | None = None
    features: FeatureSums | None = None
    #: The head that the model version will have, or several to choose from.
    head: Head | None = None
    held_out_losses: tuple[float, ...] = ()
    finishing: bool = False
    #: In a private run: the features' spread, and the noise in its mean, in deviations.
    gate: Spread | None = None
    gate_blur: float = 0


@dataclass(frozen=True)
class Step:
    """The hub half's whole state while a phase is open."""

    round: int
    request: Request
    backbone: Tensors
    memory: Memory

    def then(self, request: Request, **remember: object) -> "Step":
        return replace(self, request=request, memory=self.memory.model_copy(update=remember))

    @property
    def cohort(self) -> Cohort:
        assert self.memory.cohort is not None
        return self.memory.cohort

    @property
    def features(self) -> FeatureSums:
        assert self.memory.features is not None
        return self.memory.features

    @property
    def head(self) -> Head:
        assert self.memory.head is not None
        return self.memory.head


class Strategy(ABC):
    def __init__(self, plan: RunPlan) -> None:
        self.plan = plan

    @abstractmethod
    def begin(self, pretrained: Tensors) -> Step: ...

    @abstractmethod
    def advance(self, step: Step, total: Message) -> Step | Bundle: ...

    def welcome(self, step: Step) -> Step:
        """Where to go on from when a hospital has joined."""
        return step
