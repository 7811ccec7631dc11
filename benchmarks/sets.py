"""The public image sets, as the benchmarks read them."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from federation.data.tasks import BUILT_IN_TASKS
from federation.home import home
from federation.imaging.reader import read_image
from federation.models.bundle import Bundle
from federation.models.inference import Model
from federation.models.opinion import Opinion, Status
from federation.models.preprocessing import prepare
from federation.node.cache import Cache
from federation.node.samples import Sample, read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation


@dataclass(frozen=True)
class ImageSet:
    name: str
    train: list[Sample]
    test: list[Sample]
    cache: Cache

    def plan(self, **settings: Any) -> RunPlan:
        return RunPlan(task=BUILT_IN_TASKS[self.name], **settings)

    def simulation(self, **settings: Any) -> Simulation:
        return Simulation(self.plan(**settings), self.cache)


def parser_for(description: str | None, *default: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", required=True, type=Path, help="has TASK/train and TASK/test for each task")
    parser.add_argument("--tasks", nargs="+", default=default, choices=BUILT_IN_TASKS)
    return parser


def sets_from_arguments(description: str | None, *default: str) -> list[ImageSet]:
    options = parser_for(description, *default).parse_args()
    return [read_set(options.data, name) for name in options.tasks]


def read_set(data: Path, name: str) -> ImageSet:
    cache = Cache(home("simulate") / "cache.sqlite3")
    train, test = (
        read_folder(data / name / part, BUILT_IN_TASKS[name], cache, no_progress).samples
        for part in ("train", "test")
    )
    return ImageSet(name, train, test, cache)


def opinions(simulation: Simulation, bundle: Bundle, samples: Sequence[Sample]) -> list[Opinion]:
    """As `Model.read` gives them, but with features from the cache."""
    model, given = Model("", bundle), []
    for sample, features in zip(samples, simulation.features(bundle, samples), strict=True):
        scan = read_image(sample.entry.path.read_bytes()).scans[0]
        reason = model.declined_on_sight(scan, picture := prepare(scan, model.task), synthetic=False)
        declined = Opinion(status=Status.DECLINED, reason=reason)
        given.append(declined if reason else model.judge(features, picture, sample.values))
    return given


def count(given: Sequence[Opinion], status: Status) -> int:
    return sum(opinion.status is status for opinion in given)


def right_verdicts(given: Sequence[Opinion], images: ImageSet) -> int:
    labels = BUILT_IN_TASKS[images.name].labels
    return sum(
        each.label == labels[sample.entry.label] for each, sample in zip(given, images.test, strict=True)
    )


def print_header(*columns: str) -> None:
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
