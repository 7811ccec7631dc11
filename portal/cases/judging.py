"""Getting the model's opinion on regions, and recording it."""

import logging
import time
from collections.abc import Sequence

from django.db import transaction

from explain.methods import Method
from explain.subject import no_pause
from federation.imaging.scan import Scan
from federation.models.inference import Model
from federation.models.opinion import Opinion, Status
from portal import locks
from portal.cases import overlays
from portal.cases.consumers import announce
from portal.cases.lanes import opinion_thread
from portal.cases.models import Case, Origin, Overlay, Region, Stage
from portal.cases.readings import reading_of
from portal.cases.regions import may_be_marked
from portal.cases.summaries import explained_label, summarise, without_verdict
from portal.monitoring.totals import OPINION_SECONDS, OPINIONS, totals
from portal.outages import service_is_away
from portal.registry.versions import loaded

logger = logging.getLogger(__name__)

#: A request waits for this many scores, or this long. The rest of a large case follow in the background.
READ_AT_ONCE = 12
PATIENCE_SECONDS = 10
FAILED = Opinion(
    status=Status.DECLINED, reason="The model failed on this image. The portal's log has the cause."
)


def judge_now(case: Case, at_hand: dict[Region, Scan]) -> None:
    """For a clinician who is waiting. `at_hand` saves loading scans that are still in memory."""
    model = loaded(case.version)
    unread = case.regions.filter(opinion_fields__isnull=True).select_related("image__case")
    regions: list[Region] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    for region in unread:
        opinion_thread.submit(_judge, model, region, at_hand.get(region)).result()
        regions.append(region)
        if sum(not each.is_declined for each in regions) == READ_AT_ONCE or time.monotonic() > deadline:
            break
    _record(case, regions, awaited=True)
    _draw_gradcam(case)


def judge_in_background(region: Region) -> None:
    case = region.image.case
    _judge(loaded(case.version), region, None)
    _record(case, [region], awaited=False)


def give_up_on(region: Region) -> None:
    region.opinion_fields = FAILED.model_dump(mode="json")
    _record(region.image.case, [region], awaited=False)


def _judge(model: Model, region: Region, scan: Scan | None) -> None:
    started = time.perf_counter()
    try:
        opinion = reading_of(model, region, scan).opinion
    except Exception as error:
        # The region stays unread, for a worker to try again.
        if service_is_away(error):
            raise
        logger.exception("The opinion on %s failed.", region)
        opinion = FAILED
    if region.origin == Origin.MARKED and not may_be_marked(model.task):
        opinion = without_verdict(opinion, "No verdict on a region: this model learnt from whole images.")
    region.opinion_fields = opinion.model_dump(mode="json")
    region.score = opinion.abnormal_probability
    region.seconds = time.perf_counter() - started
    totals.count(OPINIONS, opinion.status)
    totals.time(OPINION_SECONDS, region.seconds)


def _draw_gradcam(case: Case) -> None:
    """It takes milliseconds, so it goes out with the opinion and spares the client a wait and a poll."""
    waiting = overlays.with_cases().filter(stage=Stage.WAITING, method=Method.GRADCAM)
    try:
        lead = case.regions.first()
        if lead and (overlay := waiting.filter(region=lead, label=explained_label(case, lead)).first()):
            with locks.holding(locks.name_of(Overlay, overlay.id)):
                if waiting.filter(id=overlay.id).exists():
                    overlays.advance(overlay, no_pause)
    except Exception:
        logger.exception("Grad-CAM on %s failed, and is left to a worker.", case)


@transaction.atomic
def _record(case: Case, regions: Sequence[Region], *, awaited: bool) -> None:
    # The case may have been deleted, or its regions replaced, while the model was reading.
    if not Case.objects.filter(id=case.id).exists():
        return
    Region.objects.bulk_update(regions, ["opinion_fields", "score", "seconds"])
    summarise(case)
    if not case.unread and case.opinion.probabilities:
        overlays.queue_usual(case, awaited=awaited)
    announce(case)
