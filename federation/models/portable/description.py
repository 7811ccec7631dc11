"""What goes with an exported graph, and which models can have one."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from federation.messages import digest_of
from federation.models.opinion import Status
from federation.plan import Reads, RunPlan, StrategyName

GRAPH_FILE = "graph.onnx"
DESCRIPTION_FILE = "graph.json"


class Description(BaseModel):
    format: Literal[1] = 1
    sha256: str
    size: int
    #: What the graph's `sentence` is an index into. {called}, {in_play}, {width} and {height} are slots.
    sentences: list[tuple[Status, str]]


@cache
def edition() -> str:
    """Changes with the code that a graph is traced from, so that no graph outlives the portal's rules."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest_of(b"".join(source.read_bytes() for source in sources))[:12]


def why_not_portable(plan: RunPlan) -> str:
    """Empty if a graph can give the model's whole opinion from the pixels alone."""
    if plan.uses_variables:
        cause = "it reads clinical variables"
    elif plan.reads is not Reads.DEEP:
        cause = f"it measures the image's {plan.reads} without a network"
    elif plan.strategy is StrategyName.DETECTOR:
        cause = "it draws boxes"
    elif plan.task.wants_crop:
        cause = "it reads a region that you draw"
    else:
        return ""
    return f"This model needs the portal, because {cause}."
