"""Runs a job on a peer, in the peer's own Python."""

import json
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.peers.jobs import Job, running, written
from benchmarks.peers.usage import Mark


class Outcome(NamedTuple):
    #: At the start, and after each round.
    marks: list[Mark]
    #: After each round, if the job has test images.
    accuracies: list[float]


def on_flower(python: Path, job: Job) -> Outcome:
    with written(job) as file:
        with (
            running(python, "flower_app", "server", file) as server,
            running(python, "flower_app", "clients", file) as clients,
        ):
            while server.poll() is None and not clients.poll():
                time.sleep(0.2)
            lines = [] if clients.poll() else server.communicate()[0].splitlines()
        marks = [Mark(**json.loads(line)) for line in lines]
        if not job.test:
            return Outcome(marks, [])
        with running(python, "flower_app", "accuracies", file) as scorer:
            return Outcome(marks, list(map(float, scorer.communicate()[0].split())))


def flare_round_seconds(python: Path, job: Job) -> float:
    """The median, from one model's reaching the last client to the next's. The first round is left out."""
    with written(job) as file:
        with running(python, "flare_app", "simulator", file) as simulator:
            output = simulator.communicate()[0]
        times = [list(map(float, each.read_text().split())) for each in file.parent.glob("*.times")]
    if list(map(len, times)) != [job.rounds + 1] * len(job.shares):
        raise RuntimeError(f"FLARE did not finish its rounds:\n{output[-3000:]}")
    return median(after - before for before, after in pairwise(list(map(max, *times))[1:]))
