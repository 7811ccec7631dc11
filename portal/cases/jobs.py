"""The background workers. Each job does one step and says whether there was one to do."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

import numpy as np
from django.conf import settings
from django.db.models import Q, QuerySet

from explain.heatmaps import heatmap
from explain.methods import Method
from federation.home import is_disk_full
from federation.models.inference import Model, Reading
from federation.models.inputs import clinical_inputs
from federation.models.network import as_batch
from federation.models.opinion import Opinion, Status
from federation.models.preprocessing import INPUT_SIZE
from portal import locks
from portal.cases import judging, overlays, readings, retention
from portal.cases.applicable import methods_for
from portal.cases.lanes import Lane, opinion_thread
from portal.cases.models import Overlay, Region, Stage
from portal.cases.subjects import subject_for
from portal.outages import service_is_away
from portal.registry.models import ModelVersion
from portal.registry.versions import MOST_LOADED, loaded
from portal.workers import Worker

logger = logging.getLogger(__name__)

#: Attempts are counted before the work, so a job that kills the process is not run for ever.
MAX_ATTEMPTS = 3
#: As many can work at once; a further one would find nothing free.
MOST_WORKERS = 200
QUICK_METHODS = (Method.GRADCAM, Method.SALIENCY)
_IS_QUICK = Q(stage=Stage.WAITING, is_awaited=True, method__in=QUICK_METHODS)

Row = TypeVar("Row", Region, Overlay)


def quick_job() -> bool:
    """An overlay that takes a moment and is awaited, or else one opinion of a large upload."""
    Lane.QUICK.give_way()
    unread = Region.objects.filter(opinion_fields__isnull=True).select_related("image__case")
    quick = overlays.with_cases().filter(_IS_QUICK)
    if not (_work_on_first(quick, partial(_advance, lane=Lane.QUICK)) or _work_on_first(unread, _judge)):
        return False
    _slow_worker.wake()
    return True


def slow_job() -> bool:
    """The other overlays and the checks. The newest region goes first: it is the one on someone's screen."""
    Lane.SLOW.give_way()
    unfinished = overlays.with_cases().filter(stage__in=[Stage.WAITING, Stage.DRAWN]).exclude(_IS_QUICK)
    # "waiting" sorts after "drawn": a region's overlays are all shown before any is checked.
    in_order = unfinished.order_by("-is_awaited", "-region", "-stage", "id")
    return _work_on_first(in_order, partial(_advance, lane=Lane.SLOW))


def warm_up() -> bool:
    """Spare the first clinician the seconds that loading a model and captum takes."""
    # One more would only push out another.
    for version_id in ModelVersion.objects.live().values_list("id", flat=True)[:MOST_LOADED]:
        _warm(version_id)
    return False


def wake() -> None:
    _quick_worker.wake()
    _slow_worker.wake()


def _work_on_first(rows: QuerySet[Row], work: Callable[[Row], None]) -> bool:
    """The first that no other worker has."""
    for row_id in (rows if rows.ordered else rows.order_by("id")).values_list("id", flat=True)[:MOST_WORKERS]:
        with locks.trying(locks.name_of(rows.model, row_id)) as is_mine:
            if is_mine and (row := rows.filter(id=row_id).first()):
                work(row)
                return True
    return False


def _judge(region: Region) -> None:
    with Lane.QUICK.occupied():
        _attempt(region, judging.judge_in_background, judging.give_up_on)


def _advance(overlay: Overlay, lane: Lane) -> None:
    with lane.occupied():
        _attempt(overlay, partial(overlays.advance, pause=lane.give_way), overlays.give_up_on)


def _attempt(row: Row, work: Callable[[Row], None], give_up: Callable[[Row], None]) -> None:
    if row.attempts >= MAX_ATTEMPTS:
        give_up(row)
        return
    type(row).objects.filter(id=row.id).update(attempts=row.attempts + 1)
    try:
        work(row)
    except Exception as error:
        if is_disk_full(error) or service_is_away(error):
            type(row).objects.filter(id=row.id).update(attempts=row.attempts)
            raise
        logger.exception("The job for %s failed.", row)
        give_up(row)


@cache
def _warm(version_id: str) -> None:
    try:
        model = loaded(ModelVersion.objects.get(id=version_id))
        reading = opinion_thread.submit(_read_blank, model).result()
        for method in filter(QUICK_METHODS.__contains__, methods_for(model.plan)):
            subject, label = subject_for(model, reading, 0, Lane.SLOW.give_way)
            heatmap(subject, method, label)
    except Exception as error:
        if service_is_away(error):
            raise
        logger.exception("The live model %s cannot be run.", version_id)


def _read_blank(model: Model) -> Reading:
    image = as_batch([np.zeros((INPUT_SIZE, INPUT_SIZE), np.uint8)]).to(model.device)
    nothing_given = clinical_inputs(model.plan, [{}])[0]
    return Reading(Opinion(status=Status.DECLINED), image, model.backbone(image), nothing_given)


# A hint reaches one worker process, if any. The others join in when they next look.
_IDLE_SECONDS = 2 if settings.CLUSTER else 30
_quick_worker = Worker(quick_job, _IDLE_SECONDS)
_slow_worker = Worker(slow_job, _IDLE_SECONDS)
Worker(warm_up, idle_seconds=5, everywhere=True)
Worker(retention.sweep, idle_seconds=600)
if settings.CLUSTER:
    Worker(readings.forget_deleted, idle_seconds=5, everywhere=True)
