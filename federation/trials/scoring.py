"""A model's answers to test images, and their figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from federation.data.tasks import TaskKind
from federation.evaluation.metrics import calibration_error, figures
from federation.evaluation.scored import Scored
from federation.models.network import Head
from federation.node.samples import Sample
from federation.node.site import Site, labels_of
from federation.strategies.view import View


def questions_of(site: Site) -> list[Site]:
    """The site as each of a model's heads sees it: as it is, or finding by finding."""
    task = site.plan.task
    if task.kind is not TaskKind.SEVERAL_LABELS:
        return [site]
    return [View(finding=index).of_site(site) for index in range(len(task.labels))]


def score(site: Site, heads: Sequence[Head]) -> list[Scored]:
    inputs, patients = site.inputs(site.samples), [sample.patient for sample in site.samples]
    return [
        Scored.of(seen.plan.task, head.logits(inputs), labels_of(seen.samples), patients)
        for seen, head in zip(questions_of(site), heads, strict=True)
    ]


def mean_figures(scored: Iterable[Scored]) -> dict[str, float | None]:
    """Over findings, or over the hospitals' own models."""
    summaries = [each.summary() for each in scored]
    tested = list(map(figures, summaries))
    areas = [each.auc for each in tested if each.auc is not None]
    return {
        "accuracy": fmean(each.accuracy for each in tested),
        "auc": fmean(areas) if areas else None,
        "calibration_error": fmean(map(calibration_error, summaries)),
    }


def accuracy_among(scored: Scored, share: Sequence[Sample]) -> float:
    """As if the test images had the mix of labels that these have."""
    right, mix = (scored.logits.argmax(1) == scored.labels).double(), Counter(labels_of(share).tolist())
    tested = [label for label in mix if (scored.labels == label).any()]
    recalls = [float(right[scored.labels == label].mean()) for label in tested]
    return fmean(recalls, [mix[label] for label in tested]) if tested else 0
