"""The archive's copy of each task, so that it works while the hub is out of reach."""

from contextlib import suppress

from filelock import FileLock, Timeout

from federation.data.tasks import BUILT_IN_TASKS, Task
from federation.errors import ConferraError
from federation.node import definitions
from federation.node.archive.pictures import rules_of
from federation.node.archive.records import GONE
from federation.node.archive.settling import settle
from federation.node.archive.store import Archive
from federation.node.client import Hub
from federation.node.state import NodeState
from federation.progress import Progress, no_progress

#: Other writers wait while this many images are decoded.
_AT_ONCE = 16


def definition_lock(archive: Archive, name: str) -> FileLock:
    return FileLock(archive.folder / "locks" / f"task-{name}")


def register(archive: Archive, task: Task, progress: Progress = no_progress) -> None:
    """Take the hub's definition. If it has changed, the task's images are checked again."""
    if task not in archive.tasks():
        with archive.transaction():
            archive.db.execute("REPLACE INTO tasks VALUES (?, ?)", [task.name, task.model_dump_json()])
    # Unlike "!=", two ranges pass over the images that are up to date.
    query = " UNION ALL ".join(
        f"SELECT id FROM images WHERE task = ?1 AND rules {side} ?2 AND state != ?3" for side in "<>"
    )
    stale = [image for [image] in archive.db.execute(query, [task.name, rules_of(task), GONE])]
    settle_each(archive, task, stale, progress)


def settle_each(archive: Archive, task: Task, images: list[int], progress: Progress) -> None:
    for start in range(0, len(images), _AT_ONCE):
        progress("Checking images again", start, len(images))
        with archive.transaction():
            for image in images[start : start + _AT_ONCE]:
                # It may have been withdrawn meanwhile.
                if archive.db.execute("SELECT 1 FROM images WHERE id = ?", [image]).fetchone():
                    settle(archive, task, image)


def as_stored(archive: Archive, task: Task) -> Task:
    """A long-lived caller's task may be out of date, so it counts only if the archive has none."""
    with suppress(ConferraError):
        return archive.task(task.name)
    register(archive, task)
    return task


def known_task(archive: Archive, name: str, progress: Progress = no_progress) -> Task:
    """The hub's as last seen or, at a node that has not joined, the built-in one."""
    state = NodeState.stored()
    if state and state.hospital and name not in definitions.known_tasks():
        definitions.remember(Hub(state).tasks().values())
    tasks = BUILT_IN_TASKS | {task.name: task for task in archive.tasks()} | definitions.known_tasks()
    if name not in tasks:
        raise ConferraError(f"There is no task {name!r}. The tasks are: {', '.join(tasks)}.")
    # A run that is choosing its images does so by its own plan's protocol.
    with suppress(Timeout), definition_lock(archive, name).acquire(timeout=0):
        register(archive, tasks[name], progress)
    return tasks[name]
