"""Moves runs forward: closes a phase when it is due, and opens the next.

Slow work happens outside transactions. What it leads to is stored in one, and only if the run still runs.
"""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from federation.errors import ConferraError
from federation.evaluation.figures import Figures
from federation.home import home
from federation.messages import read_tensors
from federation.models.bundle import Bundle
from federation.models.pretrained import pretrained_weights
from federation.rounds import Total, disclosable_figures, invited
from federation.strategies.base import Step
from federation.strategies.catalogue import strategy_for
from portal.hospitals.nodes import DASHBOARDS
from portal.registry import versions
from portal.runs import steps
from portal.runs.models import Assignment, Phase, Run
from portal.web.sockets import nudge
from portal.workers import Worker

logger = logging.getLogger(__name__)

State = Assignment.State


def advance_runs() -> bool:
    moved = [_advance_safely(run) for run in Run.objects.filter(status=Run.Status.RUNNING).order_by("id")]
    with_files = [int(folder.name) for folder in home("portal", "runs").iterdir() if folder.name.isdigit()]
    for run in Run.objects.filter(id__in=with_files):
        steps.discard_spent_files(run)
    return any(moved)


worker = Worker(advance_runs, idle_seconds=1)


def announce(run: Run) -> None:
    """Tell everyone whom a change to the run concerns."""
    nudge(DASHBOARDS)
    for hospital in run.hospitals.all():
        nudge(hospital.group)
    worker.wake()


def end(run: Run, status: Run.Status, error: str = "") -> None:
    with transaction.atomic():
        active = Run.objects.filter(id=run.id, status__in=Run.ACTIVE)
        if active.update(status=status, error=error, ended=timezone.now(), model_version=run.model_version):
            _close_open_phase(run)
            announce(run)


def _advance_safely(run: Run) -> bool:
    try:
        return _advance(run)
    except ConferraError as error:
        end(run, Run.Status.FAILED, str(error))
    except OSError as error:
        reason = f"The portal cannot use its disk ({error.strerror}). The run goes on when it can."
        Run.objects.filter(id=run.id).update(error=reason)
    except Exception:
        logger.exception("%s hit an error.", run)
        _pause(run, "The portal hit an unexpected error; its log has the details. Resume to try again.")
    return False


def _advance(run: Run) -> bool:
    strategy = strategy_for(run.plan)
    phase = run.open_phase()
    if phase is None:
        _open(run, strategy.begin(pretrained_weights(run.plan.architecture)), after=None)
        return True
    received = _updates_if_due(run, phase)
    if received is None:
        return False
    step = steps.read_step(phase)
    total = Total(step.request.blank(run.plan))
    for assignment in received:
        total.add(read_tensors(assignment.update_file(assignment.update_digest)))
    figures = disclosable_figures(total.message())
    following = strategy.advance(step, total.message())
    if isinstance(following, Bundle):
        run.model_version = versions.register(following)
        with transaction.atomic():
            _record(phase, figures)
            end(run, Run.Status.FINISHED)
    else:
        _open(run, following, after=phase, figures=figures, same_backbone=following.backbone is step.backbone)
    return True


def _updates_if_due(run: Run, phase: Phase) -> list[Assignment] | None:
    """The updates that count, once everyone has answered, or a quorum has and the deadline has passed."""
    awaited = phase.assignments.filter(state=State.AWAITED)
    received = phase.assignments.filter(state=State.RECEIVED)
    if (revoked := awaited.filter(hospital__node=None)).exists():
        revoked.update(state=State.FAILED, problem="The hospital's node was revoked.")
        nudge(DASHBOARDS)
    if awaited.exists() and (phase.seconds_left or received.count() < run.quorum):
        return None
    # Latecomers are shut out first, so that no update is accepted and then left uncounted.
    awaited.update(state=State.MISSED)
    if received.count() >= run.quorum:
        return list(received.order_by("hospital_id"))
    _pause(
        run, f"Too few hospitals could answer: the quorum is {run.quorum}. Mend their problems, then resume."
    )
    return None


def _open(
    run: Run, step: Step, *, after: Phase | None, figures: Figures | None = None, same_backbone: bool = False
) -> None:
    phase = Phase(run=run, number=after.number + 1 if after else 1)
    steps.write_step(phase, step, same_backbone_as=after if same_backbone else None)
    # A hospital that dropped out of this round is not waited for again until the next.
    dropped = Assignment.objects.filter(phase__run=run, phase__round=step.round).exclude(state=State.RECEIVED)
    available = run.hospitals.exclude(id__in=dropped.values("hospital_id")).values_list("id", flat=True)
    with transaction.atomic():
        pretrained = run.pretrained or phase.backbone_digest
        active = Run.objects.filter(id=run.id, status__in=Run.ACTIVE)
        if not active.update(pretrained=pretrained, error=""):
            return
        if after:
            _record(after, figures)
            _close_open_phase(run)
        phase.deadline = timezone.now() + timedelta(seconds=run.deadline_seconds)
        phase.save()
        members = invited(run.plan, step, list(available), run.quorum)
        Assignment.objects.bulk_create(Assignment(phase=phase, hospital_id=member) for member in members)
        announce(run)


def _record(phase: Phase, figures: Figures | None) -> None:
    if figures:
        Phase.objects.filter(id=phase.id).update(figures=figures.model_dump())


def _close_open_phase(run: Run) -> None:
    Assignment.objects.filter(phase__run=run, state=State.AWAITED).update(state=State.MISSED)
    run.phases.filter(closed=None).update(closed=timezone.now())


def _pause(run: Run, reason: str) -> None:
    if Run.objects.filter(id=run.id, status=Run.Status.RUNNING).update(
        status=Run.Status.PAUSED, error=reason
    ):
        nudge(DASHBOARDS)
