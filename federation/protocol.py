"""What a node and the hub say to each other, apart from tensors."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from federation.errors import ConferraError
from federation.plan import ArchitectureName, RunPlan
from federation.privacy.identity import PublicKeys

VERSION = "3"
VERSION_HEADER = "Conferra-Protocol"
#: The SHA-256 of an update, and the hospital's own figures if it may disclose them.
DIGEST_HEADER = "Conferra-Digest"
FIGURES_HEADER = "Conferra-Figures"

HEARTBEAT_SECONDS = 5
#: A request of up to this size comes with the work, which spares a transfer.
INLINE_BYTES = 2**16

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
MOST_TASKS = 200
_TaskName = Annotated[str, Field(max_length=60)]
_TaskNames = Annotated[tuple[_TaskName, ...], Field(max_length=MOST_TASKS)]
_Runs = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**63)], ...], Field(max_length=MOST_TASKS)]
#: About how many patients have each of a task's labels, in its order; None where too few do.
Counts = Annotated[tuple[Annotated[int, Field(ge=0, le=10**9)] | None, ...], Field(max_length=1000)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Enrolment(_Strict):
    code: str = Field(max_length=100)
    #: The node makes its own, so that an enrolment whose answer was lost can be repeated.
    credential: str = Field(min_length=43, max_length=100)
    keys: PublicKeys


class Policy(StrEnum):
    """Which runs start without the operator's approval."""

    ASK = "ask"
    MASKED = "masked"
    UNMASKED = "unmasked"

    @property
    def meaning(self) -> str:
        return {
            Policy.ASK: "Every run waits for approval.",
            Policy.MASKED: "Masked runs start unasked; the others wait for approval.",
            Policy.UNMASKED: "Every run starts unasked, even if the hub reads this hospital's own update.",
        }[self]


class Permissions(_Strict):
    """What a node's operator allows for one task."""

    #: No run starts without approval.
    ask: bool = False
    #: Runs in which the hub reads this hospital's own update.
    unmasked: bool = False
    #: Downloads of the models that this hospital helped to train.
    weights: bool = False
    #: The budget of all private runs together.
    epsilon: float = Field(default=10, ge=0, allow_inf_nan=False)
    delta: float = Field(default=1e-4, ge=0, le=1)
    only_private: bool = False
    #: Telling the hub roughly how many patients have each label.
    counts: bool = True

    @property
    def policy(self) -> Policy:
        return Policy.ASK if self.ask else Policy.UNMASKED if self.unmasked else Policy.MASKED

    def starts_unasked(self, plan: RunPlan) -> bool:
        return not self.ask and (self.unmasked or not plan.why_unmasked)


class Heartbeat(_Strict):
    tasks: _TaskNames
    #: The tasks whose models may be downloaded.
    shared_weights: _TaskNames = ()
    #: The runs that the operator has yet to decide on, and those that the operator has refused.
    undecided_runs: _Runs = ()
    refused_runs: _Runs = ()
    counts: dict[_TaskName, Counts] = Field(default={}, max_length=MOST_TASKS)
    #: Empty while the node is idle.
    activity: str = Field(default="", max_length=60)
    percent: int = Field(default=0, ge=0, le=100)


class ActiveRun(_Strict):
    run: int = Field(ge=0, lt=2**63)
    #: A hub that was restored from a backup gives out its numbers again.
    started: datetime
    plan: RunPlan


class Work(ActiveRun):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    assignment: UUID
    round: int
    phase: str
    #: The node finishes this work if it has begun, but does not begin.
    paused: bool
    request: Digest
    inline: bytes | None = Field(default=None, repr=False)
    #: When masking, what each peer has offered to this node, in rows of one length.
    offers: bytes = Field(default=b"", repr=False)
    backbone: Digest
    #: The pretrained weights of the plan's architectures.
    pretrained: dict[ArchitectureName, Digest]


class Agenda(_Strict):
    #: Every run that the hospital is a member of, whether or not it is asked for anything now.
    runs: tuple[ActiveRun, ...]
    #: Oldest run first.
    work: tuple[Work, ...]


class Problem(StrEnum):
    """A closed list, so that no file name can leave a hospital in an error message."""

    TASK_NOT_SERVED = "The node does not serve this task."
    NO_IMAGES = "The node found no usable images. Its operator can see why with conferra-node status."
    IMAGES_CHANGED = "Images were removed or relabelled at the node during the run."
    OUT_OF_MEMORY = "The node ran out of memory."
    NEEDS_CONSENT = "Its operator has not agreed to unmasked updates."
    DECLINED = "Its operator has refused this run."
    ONLY_PRIVATE = "Its operator allows only runs with differential privacy."
    OVER_BUDGET = "The run would exceed the node's privacy budget. Its operator can raise that."
    KEY_CHANGED = "Another hospital's key has changed. The operator must confirm it with conferra-node trust."
    BAD_VALUES = "The node's update held NaN or values too large to add up, so it was not sent."
    UNSAFE = "The node refused a step that could have exposed patients. Its log says which."
    REFUSED = "A transfer was refused, perhaps by a proxy that limits sizes."
    INTERNAL = "The node hit an unexpected error. Its log has the details."


class RefusalError(ConferraError):
    """A node cannot or will not answer. The problem goes to the hub; the message stays in the node's log."""

    def __init__(self, problem: Problem, detail: str) -> None:
        super().__init__(detail)
        self.problem = problem


class Failure(_Strict):
    problem: Problem
