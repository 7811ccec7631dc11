"""Keeps the counts for the hub in step with the archive, while a node works."""

import logging
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from federation.data.findings import from_bits
from federation.data.tasks import Task, TaskKind
from federation.node import counts, definitions
from federation.node.archive.store import Archive, open_archive
from federation.node.state import NodeState, open_ledger

logger = logging.getLogger(__name__)

#: The first looks come sooner, so that a new hospital's counts show while its admin is watching.
FIRST_PAUSE_SECONDS = 2


@contextmanager
def keeping_up() -> Iterator[None]:
    stop = threading.Event()
    threading.Thread(target=_keep_up, args=[stop], name="upkeep", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _keep_up(stop: threading.Event) -> None:
    pause, trouble = FIRST_PAUSE_SECONDS, None
    while not stop.wait(pause):
        pause = min(2 * pause, counts.LOOK_EVERY_SECONDS)
        try:
            archive, disclosable = open_archive(), counts.disclosable_tasks(NodeState.load())
            for name, task in definitions.served_tasks().items():
                if name in disclosable:
                    counts.revise(open_ledger(), name, _patients(archive, task), random.SystemRandom())
        except Exception as error:
            if type(error) is not trouble:
                logger.warning("Patients cannot be counted for now: %s.", (trouble := type(error)).__name__)


def _patients(archive: Archive, task: Task) -> list[set[str]]:
    by_label: list[set[str]] = [set() for _ in task.labels]
    query = "SELECT DISTINCT label, patient FROM images WHERE task = ? AND trains"
    for label, patient in archive.db.execute(query, [task.name]):
        for index in from_bits(label) if task.kind is TaskKind.SEVERAL_LABELS else [label]:
            by_label[index].add(patient)
    return by_label
