"""The hub's tasks as the node last saw them, so that images can be taken in while the hub is down."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

from federation.data.tasks import Task
from federation.home import home, write_whole
from federation.node.state import NodeState, state_lock
from federation.stored import read_stored


class _Stored(BaseModel):
    format: Literal[1] = 1
    tasks: dict[str, Task] = {}


def known_tasks() -> dict[str, Task]:
    return (read_stored(_Stored, home() / "tasks.json") or _Stored()).tasks


def remember(tasks: Iterable[Task]) -> None:
    with state_lock():
        known = known_tasks()
        if (merged := known | {task.name: task for task in tasks}) != known:
            write_whole(home() / "tasks.json", _Stored(tasks=merged).model_dump_json(indent=1).encode())


def served_tasks() -> dict[str, Task]:
    state, known = NodeState.stored(), known_tasks()
    return {name: known[name] for name in (state.tasks if state else ()) if name in known}
