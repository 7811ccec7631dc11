"""Real training on pap-cells, with the same ten hospitals on both sides."""

import csv
import random
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.idle import a_round
from benchmarks.peers.jobs import Images, Job
from benchmarks.peers.ours import Federation, federation
from federation.data.folders import Entry, label_name, list_folder, write_share
from federation.data.splits import FOLDS, split_among_hospitals
from federation.data.tables import TABLE_NAME
from federation.data.tasks import BUILT_IN_TASKS

TASK = BUILT_IN_TASKS["pap-cells"]
HOSPITALS, SKEW, MORE_IMAGES = 10, 0.3, 0.05
#: The best of `--only tuning`.
FLOWER_SETTINGS = {"learning_rate": 5e-4, "frozen_batchnorm": True}
#: No warm start, or the analytic model would hide what rounding does to the training.
GRADIENT_PLAN = {"strategy": "fedavg", "architecture": "resnet18", "pixels": 64, "warm_start": False}


class Trained(NamedTuple):
    seconds: float
    accuracy: float
    images: int


@dataclass(frozen=True)
class Cells:
    data: Path

    def entries(self, part: str) -> list[Entry]:
        return list_folder(self.data.absolute() / TASK.name / part, TASK).entries

    def flower_job(self, rounds: int, pixels: int) -> Job:
        return _job(self.entries("train"), self.entries("test"), rounds, pixels)

    def tuning_job(self, rounds: int, pixels: int) -> Job:
        """A fifth of the training patients stand in for the test set."""
        entries = self.entries("train")
        patients = sorted({each.patient for each in entries})
        held_out = set(random.Random(0).sample(patients, len(patients) // FOLDS))
        parts = ([each for each in entries if (each.patient in held_out) is out] for out in (False, True))
        return _job(next(parts), next(parts), rounds, pixels)

    def folders(self, ours: Federation) -> list[Path]:
        folders = [ours.folder / f"images-{number}" for number in range(HOSPITALS)]
        for share, folder in zip(_shares(self.entries("train")), folders, strict=True):
            write_share(share, TASK, folder)
        return folders

    def scored(self, model: Path) -> tuple[float, int]:
        """The accuracy on the test set, and the images that the model was trained on."""
        from benchmarks.sets import read_set
        from federation.models.bundle import load_bundle
        from federation.simulation import Simulation
        from federation.trials.scoring import mean_figures

        bundle, images = load_bundle(model)[1], read_set(self.data, TASK.name)
        figures = mean_figures(Simulation(bundle.card.plan, images.cache).test(bundle, images.test))
        return figures["accuracy"] or 0.0, bundle.card.cohort.images


@cache
def first_and_second_run(cells: Cells, **settings: object) -> tuple[Trained, float, int]:
    """The first, and the seconds and images of a run after new patients' images have come."""
    from federation.models.bundle import load_bundle

    with federation(TASK.name) as ours:
        folders = cells.folders(ours)
        ours.enrol([None] * HOSPITALS)
        began = time.monotonic()
        ours.add_task(folders)
        model = ours.train(**settings)[1]
        first = Trained(time.monotonic() - began, *cells.scored(model))
        # Test images are the only others, so the second model is never scored.
        more = random.Random(0).sample(cells.entries("test"), round(MORE_IMAGES * first.images))
        began = time.monotonic()
        for number, folder in enumerate(folders):
            _add_patients(folder, more[number::HOSPITALS])
        model = ours.train(**settings)[1]
        return first, time.monotonic() - began, load_bundle(model)[1].card.cohort.images


def compressed_runs(cells: Cells, rounds: int, seed: int) -> dict[str, tuple[float, float]]:
    """The bytes of a round, and the accuracy."""
    found, plan = dict[str, tuple[float, float]](), GRADIENT_PLAN | {"seed": seed}
    with federation(TASK.name) as ours:
        ours.enrol([*cells.folders(ours)])
        for name, compress in (("masked, exact", False), ("masked, compressed", True)):
            marks, model = ours.train(**plan, rounds=rounds, compress=compress)
            found[name] = a_round(marks, "bytes_moved"), cells.scored(model)[0]
    return found


def _shares(entries: Sequence[Entry]) -> list[list[Entry]]:
    labels, patients = [each.label for each in entries], [each.patient for each in entries]
    return [
        [entries[at] for at in share] for share in split_among_hospitals(labels, patients, HOSPITALS, SKEW, 0)
    ]


def _job(train: Sequence[Entry], test: Sequence[Entry], rounds: int, pixels: int) -> Job:
    def images(entries: Sequence[Entry]) -> Images:
        return [(str(each.path), each.label) for each in entries]

    shares = list(map(images, _shares(train)))
    job = Job(shares, rounds, "mobilenetv3_large_100.ra_in1k", len(TASK.labels), images(test), pixels)
    return replace(job, **FLOWER_SETTINGS)  # type: ignore[arg-type]


def _add_patients(folder: Path, entries: Sequence[Entry]) -> None:
    """Each image is of a patient of its own."""
    with (folder / TABLE_NAME).open("r+", newline="", encoding="utf-8-sig") as table:
        columns, *_ = csv.reader(table)
        for entry in entries:
            name = f"images/new-{entry.path.parent.name}-{entry.path.name}"
            shutil.copy2(entry.path, folder / name)
            row = {"file": name, "label": label_name(entry, TASK), "patient": name}
            csv.DictWriter(table, columns).writerow(row)
