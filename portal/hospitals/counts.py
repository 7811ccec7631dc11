"""The numbers of patients that nodes disclose, under their tasks' labels."""

from collections.abc import Iterable

from portal.hospitals.models import Node
from portal.registry.models import Task

#: Label to about how many patients; None where too few have it.
ByLabel = dict[str, int | None]


def counts_of(node: Node, tasks: Iterable[Task]) -> dict[str, ByLabel | None]:
    """For each task that the node serves; None if it discloses none."""
    return {task.name: _by_label(node, task) for task in tasks if task.name in node.tasks}


def _by_label(node: Node, task: Task) -> ByLabel | None:
    told, labels = node.counts.get(task.name, ()), task.spec.labels
    return dict(zip(labels, told, strict=True)) if len(told) == len(labels) else None
