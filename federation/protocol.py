"""What a node and the hub say to each other, apart from tensors."""

from enum import StrEnum
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from federation.plan import RunPlan

VERSION = "1"
VERSION_HEADER = "Conferra-Protocol"
#: The SHA-256 of an update, and the hospital's own figures if it may disclose them.
DIGEST_HEADER = "Conferra-Digest"
FIGURES_HEADER = "Conferra-Figures"

HEARTBEAT_SECONDS = 5

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Enrolment(_Strict):
    code: str = Field(max_length=100)
    #: The node makes its own, so that an enrolment whose answer was lost can be repeated.
    credential: str = Field(min_length=43, max_length=100)


class Heartbeat(_Strict):
    tasks: tuple[Annotated[str, Field(max_length=60)], ...] = Field(max_length=200)
    #: Empty while the node is idle.
    activity: str = Field(default="", max_length=60)
    percent: int = Field(default=0, ge=0, le=100)


class Work(_Strict):
    assignment: UUID
    run: int
    round: int
    phase: str
    plan: RunPlan
    #: The node finishes this work if it has begun, but does not begin.
    paused: bool
    request: Digest
    backbone: Digest
    #: The backbone is the pretrained one, whose features are worth keeping.
    pretrained: bool


class Problem(StrEnum):
    """A closed list, so that no file name can leave a hospital in an error message."""

    TASK_NOT_SERVED = "The node has no folder for this task."
    NO_IMAGES = "The node found no usable images. `conferra-node status` there says why."
    OUT_OF_SPACE = "The node ran out of memory or disk space."
    REFUSED = "A transfer was refused, perhaps by a proxy that limits sizes."
    INTERNAL = "The node hit an unexpected error. Its log has the details."


class Failure(_Strict):
    problem: Problem
