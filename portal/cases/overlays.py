"""Queueing overlays, drawing them and checking their faithfulness."""

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import product

from django.db import transaction
from django.db.models import QuerySet

from explain.faithfulness import faithfulness
from explain.heatmaps import Heatmap, heatmap
from explain.methods import Method
from explain.subject import Subject
from federation.errors import ConferraError
from federation.reports import findings
from portal.cases.applicable import methods_for, usual_for
from portal.cases.consumers import announce
from portal.cases.models import Case, Overlay, Region, Stage
from portal.cases.readings import reading_of
from portal.cases.subjects import subject_for
from portal.cases.summaries import explained_label
from portal.registry.versions import loaded
from portal.web.errors import ConflictError

#: Findings that are drawn unasked, besides the first. An unfamiliar image rules none of its findings out.
MOST_OTHER_FINDINGS = 4


def with_cases() -> QuerySet[Overlay]:
    """Overlays, each with all that `advance` reads."""
    return Overlay.objects.select_related("region__image__case")


def queue_usual(case: Case, *, awaited: bool) -> None:
    """For the region that the case opens on, which changes while a series is still arriving."""
    lead = case.lead
    unwanted = Overlay.objects.filter(region__image__case=case, stage=Stage.WAITING, is_awaited=False)
    unwanted.exclude(region=lead).delete()
    if label := explained_label(case, lead):
        rows = [
            Overlay(region=lead, method=method, label=each, is_awaited=awaited)
            for method, each in usual_maps(case, label)
        ]
        Overlay.objects.bulk_create(rows, ignore_conflicts=True)
        if awaited:
            # A worker on another machine may have read the region first.
            lead.overlays.filter(stage=Stage.WAITING).update(is_awaited=True)


def usual_maps(case: Case, label: str) -> list[tuple[Method, str]]:
    """Every usual method for the label, and the quickest for each other finding that is not ruled out."""
    methods, calls = usual_for(case.plan), findings.calls(case.opinion)
    others = [each for each, call in calls.items() if each != label and call is not findings.Call.NO_SIGN]
    wanted = others[: max(MOST_OTHER_FINDINGS, len(findings.suggested(case.opinion)))]
    return [*product(methods, [label]), *product(methods[:1], wanted)]


@transaction.atomic
def ask_for(case: Case, region: Region, methods: Iterable[str] | None, label: str | None) -> None:
    """Queue overlays for someone who is waiting. One that failed is tried again.

    A method that does not apply to the model is passed over: the case itself says why.
    """
    if (usual_label := explained_label(case, region)) is None:
        raise ConflictError("This region has no opinion to explain.")
    labels = case.task.spec.labels
    if label is not None and label not in labels:
        raise ConferraError(f"This task has no such label. Its labels: {', '.join(labels)}.")
    asked = usual_for(case.plan) if methods is None else methods
    for method in filter(methods_for(case.plan).__contains__, asked):
        overlay, _ = region.overlays.update_or_create(
            method=method, label=label or usual_label, defaults={"is_awaited": True}
        )
        region.overlays.filter(id=overlay.id, stage=Stage.FAILED).update(stage=Stage.WAITING, attempts=0)
    announce(case)


def advance(overlay: Overlay, pause: Callable[[], None]) -> None:
    """Draw a waiting overlay, or check a drawn one."""
    started = time.perf_counter()
    subject, label = _subject(overlay, pause)
    if overlay.stage == Stage.WAITING:
        drawn = heatmap(subject, Method(overlay.method), label).to_bytes()
        _update(overlay, stage=Stage.DRAWN, heatmap=drawn, seconds=time.perf_counter() - started)
    else:
        _update(
            overlay, stage=Stage.DONE, faithfulness=asdict(faithfulness(subject, heatmap_of(overlay), label))
        )


def give_up_on(overlay: Overlay) -> None:
    """A heatmap whose check failed is still shown, as unchecked."""
    _update(overlay, stage=Stage.DONE if overlay.is_drawn else Stage.FAILED)


def heatmap_of(overlay: Overlay) -> Heatmap:
    return Heatmap.from_bytes(bytes(overlay.heatmap or b""))


def faithfulness_words(overlay: Overlay) -> str:
    if overlay.faithfulness:
        return overlay.faithfulness["words"]
    if overlay.stage == Stage.DONE:
        return "The faithfulness check failed, so this map may mean nothing."
    return "Faithfulness has not been checked yet."


def _subject(overlay: Overlay, pause: Callable[[], None]) -> tuple[Subject, int]:
    model = loaded(overlay.region.image.case.version)
    label = model.task.labels.index(overlay.label)
    return subject_for(model, reading_of(model, overlay.region), label, pause)


def _update(overlay: Overlay, **fields: object) -> None:
    # An update, unlike a save, cannot bring back a row that was deleted during the job.
    Overlay.objects.filter(id=overlay.id).update(attempts=0, **fields)
    announce(overlay.region.image.case)
