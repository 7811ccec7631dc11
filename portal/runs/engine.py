"""Moves runs forward: closes a phase when it is due, and opens the next.

Slow work happens outside transactions. What it leads to is stored in one, and only if the run still runs.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import Error, transaction
from django.db.models import F
from django.utils import timezone

from federation.calls import Stage
from federation.coordinator import Coordinator, Exchange, Outcome
from federation.errors import ConferraError
from federation.messages import Tensors
from federation.methods import ArchitectureName
from federation.models.pretrained import pretrained_weights
from federation.privacy.identity import Peer
from federation.protocol import INLINE_BYTES
from federation.startup import give_back_memory
from federation.strategies.base import Result, Step
from portal import locks
from portal.hospitals.models import Node
from portal.hospitals.nodes import DASHBOARDS
from portal.outages import SERVICE_AWAY, outages
from portal.registry import versions
from portal.runs import approval, steps
from portal.runs.models import Assignment, Phase, Run
from portal.storage import store
from portal.web.nudges import nudge
from portal.workers import Worker

logger = logging.getLogger(__name__)

State = Assignment.State
#: In one round, before the run pauses.
MOST_VOIDED = 3
#: Nodes cannot answer a portal that is down or full, so they get this long after it, deadline or not.
GRACE_SECONDS = 60


def advance_runs() -> bool:
    moved = [_advance_alone(run.id) for run in Run.objects.filter(status=Run.Status.RUNNING).order_by("id")]
    folders = store().children(settings.PORTAL_HOME / "runs")
    with_files = [int(folder.name) for folder in folders if folder.name.isdigit()]
    for run in Run.objects.filter(id__in=with_files):
        with locks.trying(locks.name_of(Run, run.id)) as is_mine:
            if is_mine:
                steps.discard_spent_files(run)
    if any(moved):
        # Transfers leave gaps in the heap, which would otherwise add up from round to round.
        give_back_memory()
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


def _advance_alone(run_id: int) -> bool:
    """The lock spares other workers a combination that would not count, and lets them take other runs."""
    with locks.trying(locks.name_of(Run, run_id)) as is_mine:
        run = Run.objects.filter(id=run_id, status=Run.Status.RUNNING).first() if is_mine else None
        return run is not None and _advance_safely(run)


def _advance_safely(run: Run) -> bool:
    try:
        return _advance(run)
    except Exception as error:
        if outages.note_if_disk_full(error):
            nudge(DASHBOARDS)
        elif isinstance(error, ConferraError):
            end(run, Run.Status.FAILED, str(error))
        elif outages.note_if_service_is_away(error):
            with suppress(Error):
                Run.objects.filter(id=run.id).update(error=SERVICE_AWAY)
        elif isinstance(error, OSError):
            reason = f"The portal cannot use its disk ({error.strerror}). The run goes on when it can."
            Run.objects.filter(id=run.id).update(error=reason)
        else:
            logger.exception("%s hit an error.", run)
            _pause(run, "The portal hit an unexpected error; its log has the details. Resume to try again.")
    return False


def _advance(run: Run) -> bool:
    phase = run.open_phase()
    if phase is None:
        weights = {name: pretrained_weights(name) for name in run.plan.architectures}
        coordinator = _coordinator(run)
        exchange = coordinator.begin(weights[run.plan.architecture])
        _open(run, coordinator, exchange, run.phases.last(), pretrained=weights)
        return True
    received = None
    if phase.number >= run.afresh_from and (received := _updates_if_due(run, phase)) is None:
        return False
    try:
        _close(run, phase, received)
    except FileNotFoundError:
        # Unless another worker has closed the phase, and discarded its files.
        if run.open_phase() == phase:
            raise
    return True


def _coordinator(run: Run) -> Coordinator:
    return Coordinator(run.plan, run.quorum, partial(_roster, run), [each.card for each in run.rivals.all()])


def _close(run: Run, phase: Phase, received: list[Assignment] | None) -> None:
    """With no updates, its step is asked afresh."""
    coordinator, exchange = _coordinator(run), steps.read_exchange(phase)
    if received is None:
        _open(run, coordinator, coordinator.again(exchange), phase, exchange.step)
        return
    answers = {
        each.hospital_id: partial(store().tensors, each.update_file(each.update_digest)) for each in received
    }
    outcome = coordinator.advance(exchange, answers)
    if isinstance(outcome.following, Result):
        _finish(run, phase, outcome, outcome.following)
    else:
        _open(run, coordinator, outcome.following, phase, exchange.step, outcome)


def _finish(run: Run, phase: Phase, outcome: Outcome, result: Result) -> None:
    run.model_version = versions.register(result.shared) if result.shared else None
    personal = [versions.register(bundle, hospital) for hospital, bundle in result.personal.items()]
    with transaction.atomic():
        if _is_first_past(run, phase):
            run.personal_versions.set(personal)
            Run.objects.filter(id=run.id).update(comparisons=result.comparisons)
            _record(phase, outcome)
            end(run, Run.Status.FINISHED)


def _is_first_past(run: Run, phase: Phase | None) -> bool:
    """Whether the run is active and has no later phase. That holds until the transaction ends."""
    is_active = Run.objects.filter(id=run.id, status__in=Run.ACTIVE).update(error="")
    if is_active and not run.phases.filter(number__gt=phase.number if phase else 0).exists():
        return True
    transaction.set_rollback(True)
    return False


def _roster(run: Run, round_number: int) -> list[Peer]:
    """A hospital that dropped out of a round is not waited for again until the next."""
    dropped = Assignment.objects.filter(
        phase__run=run, phase__round=round_number, phase__number__gte=run.afresh_from
    ).exclude(state=State.RECEIVED)
    nodes = Node.objects.filter(hospital__runs=run).exclude(hospital__in=dropped.values("hospital_id"))
    return [node.peer for node in approval.willing(run, list(nodes.select_related("hospital")))]


def _updates_if_due(run: Run, phase: Phase) -> list[Assignment] | None:
    """The updates that count, once everyone has answered, or enough have and the deadline has passed."""
    awaited = phase.assignments.filter(state=State.AWAITED)
    received = phase.assignments.filter(state=State.RECEIVED)
    if awaited.exists() and _is_waiting(run, phase):
        return None
    # Latecomers are shut out first, so that no update is accepted and then left uncounted.
    awaited.update(state=State.MISSED)
    if len(counted := list(received.order_by("hospital_id"))) >= phase.least_answers:
        return counted
    _pause(
        run,
        f"Too few hospitals could answer: the run needs {phase.least_answers}. "
        "Mend their problems or add a hospital, then resume.",
    )
    return None


def _is_waiting(run: Run, phase: Phase) -> bool:
    """Gives up on the hospitals that will not answer, and says whether the others still have time."""
    awaited = phase.assignments.filter(state=State.AWAITED)
    received = phase.assignments.filter(state=State.RECEIVED)
    for gone, problem in (
        (awaited.filter(hospital__node=None), "The hospital's node was revoked."),
        (awaited.exclude(hospital__runs=run), "The hospital has withdrawn."),
    ):
        if gone.exists():
            gone.update(state=State.FAILED, problem=problem)
            nudge(DASHBOARDS)
    approval.hold_deadline(run, phase)
    if not run.approval_seconds_left and received.count() >= phase.least_answers:
        awaited.filter(hospital__in=approval.undecided(run, phase)).update(
            state=State.MISSED, problem="Its operator did not approve the run in time."
        )
    in_grace = outages.seconds_since_last < min(GRACE_SECONDS, run.deadline_seconds)
    has_time = phase.seconds_left or in_grace or received.count() < phase.least_answers
    return bool(has_time) and awaited.exists()


def _open(
    run: Run,
    coordinator: Coordinator,
    exchange: Exchange,
    after: Phase | None,
    its_step: Step | None = None,
    outcome: Outcome | None = None,
    pretrained: Mapping[ArchitectureName, Tensors] | None = None,
) -> None:
    phase, asked = Phase(run=run, number=after.number + 1 if after else 1), exchange.call.hospitals
    phase.least_answers = coordinator.least_answers(exchange)
    size = steps.write_exchange(phase, exchange, (after, its_step) if after and its_step else None)
    for name, tensors in (pretrained or {}).items():
        is_written = tensors is exchange.step.backbone
        run.pretrained[name] = phase.backbone_digest if is_written else steps.write_backbone(run, tensors)
    # Downloads count themselves; this is what goes with the work.
    offers = exchange.call.offers_for(asked[0]) if asked else None
    inline = (size if size <= INLINE_BYTES else 0) + (0 if offers is None else offers.nbytes)
    with transaction.atomic():
        if not _is_first_past(run, after):
            return
        sent = F("bytes_sent") + inline * len(asked)
        Run.objects.filter(id=run.id).update(pretrained=run.pretrained, bytes_sent=sent)
        if after and outcome:
            _record(after, outcome)
        _close_open_phase(run)
        phase.deadline = timezone.now() + timedelta(seconds=run.deadline_seconds)
        phase.save()
        Assignment.objects.bulk_create(Assignment(phase=phase, hospital_id=hospital) for hospital in asked)
        announce(run)


def _record(phase: Phase, outcome: Outcome) -> None:
    phases = phase.run.phases
    if outcome.figures:
        # They belong with the hospitals' own figures, which came with the updates.
        with_updates = phase.number - (phase.stage == Stage.REVEAL)
        phases.filter(number=with_updates).update(figures=outcome.figures.model_dump())
    if outcome.voided:
        phases.filter(id=phase.id).update(voided=outcome.voided)
        tries = phases.filter(round=phase.round, number__gte=phase.run.afresh_from).exclude(voided="")
        if tries.count() >= MOST_VOIDED:
            _pause(
                phase.run,
                f"{MOST_VOIDED} totals were thrown away, so a node is faulty; masks hide which. "
                "Withdraw a hospital, or resume to try again.",
            )


def _close_open_phase(run: Run) -> None:
    Assignment.objects.filter(phase__run=run, state=State.AWAITED).update(state=State.MISSED)
    run.phases.filter(closed=None).update(closed=timezone.now())


def _pause(run: Run, reason: str) -> None:
    if Run.objects.filter(id=run.id, status=Run.Status.RUNNING).update(
        status=Run.Status.PAUSED, error=reason
    ):
        nudge(DASHBOARDS)
