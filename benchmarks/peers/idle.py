"""Rounds with no training: their time, and the hub's memory."""

import random
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.peers.jobs import Job
from benchmarks.peers.ours import IDLE_NODE, federation
from benchmarks.peers.rivals import on_flower
from benchmarks.peers.usage import Mark
from federation.data.folders import list_folder, write_share
from federation.data.tasks import BUILT_IN_TASKS

TASK = BUILT_IN_TASKS["xray-pneumonia"]
#: Enough for the minimum counts with four nodes.
IMAGES_A_NODE = 24
#: ResNet-18 is 45 MB. Small pictures keep the evaluation, which is real, from costing much.
PLAN = {
    "strategy": "fedavg",
    "architecture": "resnet18",
    "pixels": 32,
    "warm_start": False,
    "secure_aggregation": False,
}


@cache
def our_rounds(data: Path, nodes: int, rounds: int, compress: bool = False) -> list[Mark]:
    """Compressed rounds train for real, since a change leaves out the tensors that stayed the same."""
    entries = list_folder(data / TASK.name / "train", TASK).entries
    chosen = [replace(each, patient="") for each in random.Random(0).sample(entries, nodes * IMAGES_A_NODE)]
    with federation(TASK.name) as ours:
        folders = [ours.folder / f"images-{number}" for number in range(nodes)]
        for number, folder in enumerate(folders):
            write_share(chosen[number::nodes], TASK, folder)
        ours.enrol(folders, "--allow-unmasked", program="conferra-node" if compress else IDLE_NODE)
        return ours.rounds(rounds, **PLAN, compress=compress)


@cache
def flower_rounds(python: Path, nodes: int, rounds: int) -> list[Mark]:
    return on_flower(python, Job([[]] * nodes, rounds)).marks[1:]


def a_round(marks: list[Mark], figure: str) -> float:
    """The median. The first round only starts the clock."""
    return median(getattr(after, figure) - getattr(before, figure) for before, after in pairwise(marks))
