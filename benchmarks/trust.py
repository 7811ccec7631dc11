"""Accuracy, calibration, verdicts and the gate of the default model, on every test set.

python -m benchmarks.trust --data DIR, where DIR has a folder for each task with train/ and test/ in it.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from scipy.stats import binomtest

from federation.data.tasks import BUILT_IN_TASKS
from federation.evaluation.metrics import calibration_error, figures
from federation.home import home
from federation.imaging.reader import read_image
from federation.models.bundle import Bundle
from federation.models.inference import Model
from federation.models.opinion import Opinion, Status
from federation.models.preprocessing import prepare
from federation.node.archive import Sample
from federation.node.cache import Cache
from federation.plan import RunPlan
from federation.progress import progress_bar
from federation.simulation import Simulation, share_out


def opinions(simulation: Simulation, bundle: Bundle, samples: Sequence[Sample]) -> list[Opinion]:
    """As `Model.read` gives them, but with features from the cache."""
    model, given = Model("", bundle), []
    for sample, features in zip(samples, simulation.features(bundle, samples), strict=True):
        scan = read_image(sample.entry.path.read_bytes()).scans[0]
        reason = model.declined_on_sight(scan, prepare(scan, model.task), synthetic=False)
        given.append(Opinion(status=Status.DECLINED, reason=reason) if reason else model.judge(features))
    return given


def share(hits: int, total: int) -> str:
    if not total:
        return "none given"
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits / total:.1%} ({low:.1%} to {high:.1%})"


def count(given: list[Opinion], status: Status) -> int:
    return sum(opinion.status is status for opinion in given)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    data = parser.parse_args().data
    cache, trained = Cache(home("simulate") / "cache.sqlite3"), {}
    with progress_bar() as progress:
        for name in filter(lambda name: (data / name).is_dir(), BUILT_IN_TASKS):
            simulation = Simulation(RunPlan(task=BUILT_IN_TASKS[name]), cache, progress)
            samples, unseen = simulation.read(data / name / "train", data / name / "test")
            bundle = simulation.train(share_out(samples, hospitals=10, skew=0.3, seed=0))
            trained[name] = simulation, bundle, unseen, simulation.test(bundle, unseen)
        given = {
            (name, other): opinions(simulation, bundle, trained[other][2])
            for name, (simulation, bundle, *_) in trained.items()
            for other in trained
        }

    print(
        "| set | images | accuracy | AUC | calibration error | given a verdict | verdicts right "
        "| false all-clears | declined |"
    )
    print("|---" * 9 + "|")
    for name, (_, bundle, unseen, summary) in trained.items():
        own, labels = given[name, name], bundle.card.plan.task.labels
        right = sum(
            opinion.label == labels[sample.entry.label] for opinion, sample in zip(own, unseen, strict=True)
        )
        task = bundle.card.plan.task
        missed = sum(
            opinion.label not in (None, *task.abnormal) and labels[sample.entry.label] in task.abnormal
            for opinion, sample in zip(own, unseen, strict=True)
        )
        verdicts = count(own, Status.OPINION)
        print(
            f"| {name} | {len(own)} | {share(int(summary.confusion.trace()), len(own))} "
            f"| {figures(summary).auc:.3f} | {calibration_error(summary):.3f} "
            f"| {verdicts / len(own):.1%} | {share(right, verdicts)} "
            f"| {missed} | {count(own, Status.DECLINED)} |"
        )

    print("\nVerdicts / uncertain / declined, for each model (row) on the other sets' test images\n")
    print("| model | " + " | ".join(trained) + " |\n" + "|---" * (len(trained) + 1) + "|")
    shown = (Status.OPINION, Status.UNCERTAIN, Status.DECLINED)
    for name in trained:
        cells = [
            "" if other == name else " / ".join(str(count(given[name, other], s)) for s in shown)
            for other in trained
        ]
        print(f"| {name} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
