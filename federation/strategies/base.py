"""What every strategy is made of. A strategy knows no transport.

A phase is a request class: its `respond` is the node half. The hub half is a strategy's `advance`, which
sees only the total of the updates.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from torch import Tensor

from federation.messages import Message, Tensors
from federation.models.bundle import Bundle, Weights
from federation.models.card import Card, Cohort
from federation.models.deltas import Delta
from federation.models.network import Head, Spread
from federation.node.site import Site
from federation.plan import RunPlan
from federation.privacy.budget import Shares
from federation.strategies.view import View


class Question(Message, ABC):
    #: Names the phase on the wire and in the database.
    name: ClassVar[str]
    #: Tells an admin what the hospitals are doing.
    activity: ClassVar[str]
    #: The hub needs only the total, so the updates can be masked.
    summable: ClassVar[bool] = True
    #: The total of any of the hospitals is safe to read, not only that of all.
    tolerates_dropouts: ClassVar[bool] = False
    #: False for a step that is meant for one hospital.
    needs_quorum: ClassVar[bool] = True

    #: The methods below get the plan, and the site, as seen through this.
    view: View = View()
    #: Takes the last step's backbone to this one's, which spares a node that holds it the download.
    backbone_delta: Delta | None = None

    @abstractmethod
    def blank(self, plan: RunPlan) -> Message:
        """The update of a hospital with no images. Every update has its names, shapes and types."""

    def blank_for(self, plan: RunPlan, hospital: int) -> Message:
        """For updates that are not summable, and whose shapes differ between hospitals."""
        return self.blank(plan)

    def bounds(self, plan: RunPlan, hospitals: int) -> dict[str, float]:
        """For an update's large fields, a size that no value exceeds. It halves their masked bytes."""
        return {}


class Request(Question):
    def invites(self, plan: RunPlan, hospitals: Sequence[int]) -> Sequence[int]:
        """Those of the available hospitals that the step is meant for."""
        return hospitals

    def share_asked(self, plan: RunPlan) -> float:
        """Of those, a seeded sample of this share is asked."""
        return 1

    @abstractmethod
    def respond(self, site: Site) -> Message:
        """A hospital's update: tensors only, already weighted, so that the hub just adds them up."""

    def combine(self, plan: RunPlan, updates: Mapping[int, Tensors]) -> Message:
        """Stands in for the total, if the updates are not summable. They come by hospital."""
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
    #: The last evaluated head that never saw the held-out fold, for hospitals to make their own from.
    unseen_head: Head | None = None
    held_out_losses: tuple[float, ...] = ()
    finishing: bool = False
    #: A total of compressed updates has outgrown 8 bits.
    wide_updates: bool = False
    #: In a private run: the features' spread, and the noise in its mean, in deviations.
    gate: Spread | None = None
    gate_blur: float = 0


@dataclass(frozen=True)
class Result:
    #: None if the strategy makes no global model.
    shared: Bundle | None
    #: By hospital.
    personal: Mapping[int, Bundle] = field(default_factory=dict)
    #: The shared model against earlier ones, as JSON, by their cards' `scores_key`.
    comparisons: Mapping[str, Any] = field(default_factory=dict)

    @property
    def card(self) -> Card:
        assert self.shared is not None
        return self.shared.card


class Held(Message):
    """A result that waits for more steps, without its backbone and its personalised models."""

    card: Card | None
    weights: Weights | None
    comparisons: dict[str, Any]

    @classmethod
    def of(cls, result: Result) -> "Held":
        shared = result.shared
        return cls(
            card=shared.card if shared else None,
            weights=shared.weights.model_copy(update={"backbone": {}}) if shared else None,
            comparisons=dict(result.comparisons),
        )

    def result(self, backbone: Tensors) -> Result:
        weights = self.weights and self.weights.model_copy(update={"backbone": backbone})
        shared = Bundle(self.card, weights) if self.card and weights else None
        return Result(shared, comparisons=self.comparisons)


@dataclass(frozen=True)
class Step:
    """The hub half's whole state while a phase is open."""

    round: int
    request: Request
    backbone: Tensors
    memory: Memory
    #: What the strategy's wrappers have finished so far.
    held: dict[str, Held] = field(default_factory=dict)

    def seen(self, **view: object) -> "Step":
        return self.then(self.request.model_copy(update={"view": self.request.view.model_copy(update=view)}))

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
    #: The type of its steps' memory, by which a stored step is read.
    memory: type[Memory] = Memory

    def __init__(self, plan: RunPlan) -> None:
        self.plan = plan

    @abstractmethod
    def begin(self, pretrained: Tensors) -> Step: ...

    @abstractmethod
    def advance(self, step: Step, total: Message) -> Step | Result: ...

    def welcome(self, step: Step) -> Step:
        """Where to go on from when a hospital has joined."""
        return step

    def farewell(self, step: Step) -> Step:
        """Where to go on from when patients may have left, for a step that relies on an earlier count."""
        return step
