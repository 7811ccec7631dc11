"""A task's likeliest mislabels, stored for a person to go through. None of this leaves the node."""

import json
import time
from typing import TYPE_CHECKING, NamedTuple

from federation.data.tasks import Task
from federation.methods import ArchitectureName
from federation.node.archive.records import Origin
from federation.node.archive.store import Archive, open_archive
from federation.node.client import Hub
from federation.node.state import NodeState
from federation.progress import Progress

if TYPE_CHECKING:
    from federation.node.site import GlobalBackbone

#: An image is done with once a person has given or confirmed its label, or once that has changed.
_OPEN = f"""FROM suspects CROSS JOIN images ON images.id = image
    JOIN rankings ON rankings.task = suspects.task
    WHERE suspects.task = ? AND rankings.labels = ?
    AND trains AND images.label = suspects.label AND origin != '{Origin.PERSON}'"""


class Suspect(NamedTuple):
    image: int
    label: int
    suggested: int
    #: From 0.5, where the model cannot tell the label from its suggestion, to 1.
    score: float


def find(task: Task, progress: Progress, architecture: ArchitectureName | None = None) -> str:
    """Rank with the hub's pretrained backbone, so that a run finds the features made. Returns a summary."""
    # The lists below are read without torch.
    from federation.messages import read_tensors
    from federation.node.site import GlobalBackbone
    from federation.plan import RunPlan

    plan = RunPlan(task=task, architecture=architecture) if architecture else RunPlan(task=task)
    progress("Downloading the model", 0, 1)
    file = Hub(NodeState.load()).pretrained_backbone(plan.architecture)
    backbone = GlobalBackbone.of(plan, plan.architecture, read_tensors(file), file.name)
    return f"Labels that the model doubts: {rank(open_archive(), task, backbone, progress):,}."


def rank(archive: Archive, task: Task, backbone: "GlobalBackbone", progress: Progress) -> int:
    """Replace the task's list. Returns its length."""
    from federation.node.archive.doubts import doubts
    from federation.node.archive.training import fill_cache, samples_of

    fill_cache(archive, task, progress)
    samples = samples_of(archive, task)
    found = [
        [samples[position].image, task.name, samples[position].entry.label, suggested, score]
        for position, suggested, score in doubts(task, samples, backbone, archive.cache, progress)
    ]
    with archive.transaction():
        archive.db.execute("DELETE FROM suspects WHERE task = ?", [task.name])
        archive.db.executemany("INSERT INTO suspects VALUES (?, ?, ?, ?, ?)", found)
        # A patient may have been withdrawn meanwhile.
        archive.db.execute("DELETE FROM suspects WHERE image NOT IN (SELECT id FROM images)")
        archive.db.execute("REPLACE INTO rankings VALUES (?, ?, ?)", [task.name, time.time(), _labels(task)])
    return count(archive, task)


def suspects(archive: Archive, task: Task, offset: int = 0, limit: int = 50) -> list[Suspect]:
    """The surest first."""
    query = (
        f"SELECT image, suspects.label, suggested, score {_OPEN} ORDER BY score DESC, image LIMIT ? OFFSET ?"
    )
    return [Suspect(*row) for row in archive.db.execute(query, [task.name, _labels(task), limit, offset])]


def count(archive: Archive, task: Task) -> int:
    return archive.db.execute(f"SELECT count(*) {_OPEN}", [task.name, _labels(task)]).fetchone()[0]


def ranked_at(archive: Archive, task: Task) -> float | None:
    query = "SELECT time FROM rankings WHERE task = ? AND labels = ?"
    row = archive.db.execute(query, [task.name, _labels(task)]).fetchone()
    return row[0] if row else None


def _labels(task: Task) -> str:
    """A list's numbers mean nothing once the task has other labels."""
    return json.dumps([task.kind, *task.labels])
