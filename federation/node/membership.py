"""Joining a hub, choosing its tasks and setting permissions, for the commands and the console alike."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from federation.addresses import checked_address
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.node import definitions
from federation.node.client import Hub, HubUnreachableError
from federation.node.link import heartbeat_of
from federation.node.services import sole_worker
from federation.node.state import NodeState, open_ledger, state_lock
from federation.privacy.identity import Identity
from federation.protocol import MOST_TASKS, Enrolment, Permissions, Policy


def join(url: str, code: str, ca_file: Path | None = None) -> NodeState:
    url = checked_address(url)
    with sole_worker(), state_lock():
        before = NodeState.stored()
        # A credential is never shown to a second hub.
        state = before if before and before.url == url else NodeState.new(url)
        if ca_file:
            state.ca_file = ca_file.absolute()
        hub = Hub(state)
        if before is None or not before.hospital:
            state.save()
        keys = Identity(state.secret).public
        state.hospital = hub.enrol(Enrolment(code=code[:100], credential=state.credential, keys=keys))
        state.save()
    return state


def hub_tasks() -> dict[str, Task]:
    """As last seen, if the hub is down."""
    try:
        tasks = Hub(NodeState.load()).tasks()
    except HubUnreachableError:
        if known := definitions.known_tasks():
            return known
        raise
    definitions.remember(tasks.values())
    return tasks


def hub_task(name: str) -> Task:
    if name not in (tasks := hub_tasks()):
        raise ConferraError(f"The hub has no task {name!r}. It has: {', '.join(tasks)}.")
    return tasks[name]


def served_task(name: str) -> Task:
    """Asks the hub only for a definition that the node has never seen."""
    NodeState.load().check_serves(name)
    return definitions.known_tasks().get(name) or hub_task(name)


def add_task(name: str, folder: Path | None = None, *, ask: bool = True) -> Task:
    """A task that is served already keeps its policy, and its folder unless another is given."""
    if folder and not folder.is_dir():
        raise ConferraError(f"{folder} is not a folder.")
    task = hub_task(name)
    with NodeState.changing() as state:
        if name not in state.tasks:
            if len(state.tasks) >= MOST_TASKS:
                raise ConferraError(f"A node serves at most {MOST_TASKS} tasks.")
            if ask:
                state.permissions[name] = state.permissions_for(name).model_copy(update={"ask": True})
            if not folder:
                state.tasks_without_folder.append(name)
        if folder:
            state.folders[name] = folder.absolute()
    _tell_hub(state)
    return task


def drop_task(name: str) -> None:
    """Its permissions, spent budget and imported images stay, in case it is added again."""
    with NodeState.changing() as state:
        state.check_serves(name)
        state.folders.pop(name, None)
        state.tasks_without_folder = [task for task in state.tasks_without_folder if task != name]
    _tell_hub(state)


def unwatch(name: str) -> None:
    """The task stays, and the folder's files leave its training."""
    with NodeState.changing() as state:
        state.check_serves(name)
        state.folders.pop(name, None)
        if name not in state.tasks_without_folder:
            state.tasks_without_folder.append(name)


def allow(task: str, policy: Policy | None = None, **changes: Any) -> Permissions:
    """`changes` are fields of `Permissions`."""
    if policy:
        changes = {"ask": policy == Policy.ASK, "unmasked": policy == Policy.UNMASKED} | changes
    with NodeState.changing() as state:
        state.check_serves(task)
        try:
            state.permissions[task] = Permissions(**dict(state.permissions_for(task)) | changes)
        except ValidationError as error:
            raise ConferraError("Epsilon must be 0 or more, and delta from 0 to 1.") from error
    return state.permissions[task]


def _tell_hub(state: NodeState) -> None:
    with suppress(HubUnreachableError):
        Hub(state).heartbeat(heartbeat_of(state, open_ledger()))
