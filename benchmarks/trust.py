"""Accuracy, calibration, verdicts and the gate of the default model, on every test set."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.sets import count, opinions, parser_for, print_header, print_row, read_set
from federation.evaluation.estimates import wilson
from federation.evaluation.metrics import calibration_error
from federation.evaluation.roc import effective_sizes, exact_area
from federation.evaluation.scored import Scored
from federation.models.opinion import Status
from federation.simulation import share_out

TASKS = ("pap-cells", "xray-pneumonia", "xray-tuberculosis", "ct-lung", "ct-tumour-boxes")
DRAWS = 2000


def accuracy(scored: Scored) -> float:
    return float((scored.logits.argmax(1) == scored.labels).double().mean())


def label_auc(label: int, scored: Scored) -> float:
    """Against the other labels; NaN if either side has no image."""
    area = exact_area(scored.logits.softmax(1)[:, label], scored.labels == label)
    return area.value if area else torch.nan


def mean_auc(scored: Scored) -> float:
    return sum(label_auc(label, scored) for label in range(len(scored.task.labels))) / len(scored.task.labels)


def interval(figure: Callable[[Scored], float], scored: Scored) -> tuple[float, float]:
    """The middle 95% over draws of whole patients, since a patient's images succeed or fail together."""
    images = [(scored.patients == patient).nonzero()[:, 0] for patient in scored.patients.unique()]
    draws = torch.randint(len(images), (DRAWS, len(images)), generator=torch.Generator().manual_seed(0))
    drawn = [figure(scored.pick(torch.cat([images[each] for each in draw]))) for draw in draws.tolist()]
    low, high = torch.tensor(drawn).nanquantile(torch.tensor([0.025, 0.975])).tolist()
    return low, high


def with_interval(figure: Callable[[Scored], float], scored: Scored, style: str = ".3f") -> str:
    low, high = interval(figure, scored)
    return f"{figure(scored):{style}} ({low:{style}} to {high:{style}})"


def share(right: Tensor, patients: Tensor) -> str:
    """Wilson's interval, as if a patient's images all fared alike: draws say nothing of a perfect score."""
    if not len(right):
        return "none given"
    value, images = float(right.double().mean()), patients.bincount()
    low, high = wilson(value, float(effective_sizes(images.sum(), images.square().sum())))
    return f"{value:.1%} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = parser_for(__doc__, *TASKS)
    parser.add_argument("--augment", action="store_true", help="train with this setting on")
    options = parser.parse_args()
    sets, trusted, across = [read_set(options.data, name) for name in options.tasks], [], []
    print_header("set", "images, patients", "accuracy", "AUC", "malignant AUC")
    for images in sets:
        simulation = images.simulation(augment=options.augment)
        bundle, task = simulation.train(share_out(images.train, 10, skew=0.3, seed=0)), simulation.plan.task
        [scored] = simulation.test(bundle, images.test)
        malignant = "malignant" in task.labels and partial(label_auc, task.labels.index("malignant"))
        print_row(
            *(images.name, f"{len(images.test)}, {len(scored.patients.unique())}"),
            *(with_interval(accuracy, scored, ".1%"), with_interval(mean_auc, scored)),
            with_interval(malignant, scored) if malignant else "",
        )
        given = {other.name: opinions(simulation, bundle, other.test) for other in sets}
        own = given[images.name]
        pairs = [(each.label, task.labels[true]) for each, true in zip(own, scored.labels, strict=True)]
        has_verdict = torch.tensor([said is not None for said, _ in pairs])
        right = torch.tensor([said == true for said, true in pairs])
        missed = sum(said not in (None, *task.abnormal) and true in task.abnormal for said, true in pairs)
        trusted.append(
            [
                *(images.name, f"{calibration_error(scored.summary()):.3f}"),
                f"{has_verdict.double().mean():.1%}",
                *(share(right[has_verdict], scored.patients[has_verdict]), missed),
                count(own, Status.DECLINED),
            ]
        )
        shown = (Status.OPINION, Status.UNCERTAIN, Status.DECLINED)
        cells = [
            "" if each is own else " / ".join(str(count(each, s)) for s in shown) for each in given.values()
        ]
        across.append([images.name, *cells])

    print()
    print_header(
        "set", "calibration error", "given a verdict", "verdicts right", "false all-clears", "declined"
    )
    for figures in trusted:
        print_row(*figures)

    print("\nVerdicts / uncertain / declined, for each model (row) on the other sets' test images\n")
    print_header("model", *(images.name for images in sets))
    for cells in across:
        print_row(*cells)


if __name__ == "__main__":
    main()
