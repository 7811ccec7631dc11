"""What an admin does to a run."""

import math
from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from federation.errors import ConferraError
from federation.plan import RunPlan
from portal.hospitals.models import Hospital
from portal.runs import engine
from portal.runs.models import DEFAULT_APPROVAL_SECONDS, Run
from portal.web.errors import ConflictError

DEFAULT_DEADLINE_SECONDS = 3600
#: A new model is compared with the live one and with this many of the latest.
RIVALS = 8


@transaction.atomic
def start(
    plan: RunPlan,
    hospitals: Sequence[Hospital] = (),
    quorum: int | None = None,
    deadline_seconds: int = DEFAULT_DEADLINE_SECONDS,
    approval_seconds: int = DEFAULT_APPROVAL_SECONDS,
) -> Run:
    """With no hospitals named, all that serve the task take part. The quorum defaults to a majority."""
    task = plan.task.name
    members = set(hospitals or serving(task))
    if not members:
        raise ConferraError(f"No hospital's node serves {task} yet.")
    _check_serving(members, task)
    if plan.centre is not None and plan.centre not in {hospital.id for hospital in members}:
        raise ConferraError("The centre must be one of the run's hospitals.")
    plan = plan.among(len(members))
    quorum = max(quorum or math.ceil(plan.fraction * len(members)) // 2 + 1, plan.least_quorum())
    if quorum > len(members):
        raise ConferraError(f"A quorum of {quorum} is more than the run's {len(members)} hospitals.")
    # Nodes compare what a run discloses with every run before it, so runs must come one after another.
    if other := Run.objects.filter(task=task, status__in=Run.ACTIVE).first():
        raise ConflictError(f"{other} of this task has not ended. Wait for it, or cancel it.")
    run = Run.objects.create(
        task_id=task,
        plan_fields=plan.model_dump(mode="json"),
        quorum=quorum,
        deadline_seconds=deadline_seconds,
        approval_seconds=approval_seconds,
    )
    run.hospitals.set(members)
    run.rivals.set(filter(None, {*run.task.versions.filter(hospital=None)[:RIVALS], run.task.live}))
    engine.announce(run)
    return run


@transaction.atomic
def pause(run: Run) -> None:
    _change(run, Run.Status.RUNNING, Run.Status.PAUSED)


@transaction.atomic
def resume(run: Run) -> None:
    """The open phase's deadline starts afresh. If a problem paused the run, so does its step."""
    had_problem = Run.objects.filter(id=run.id).exclude(error="").exists()
    _change(run, Run.Status.PAUSED, Run.Status.RUNNING)
    if phase := run.open_phase():
        if had_problem:
            Run.objects.filter(id=run.id).update(afresh_from=phase.number + 1)
        phase.deadline = timezone.now() + timedelta(seconds=run.deadline_seconds)
        phase.save(update_fields=["deadline"])


@transaction.atomic
def cancel(run: Run) -> None:
    _check_active(run)
    engine.end(run, Run.Status.CANCELLED)


@transaction.atomic
def add_hospital(run: Run, hospital: Hospital) -> None:
    """It takes part from the next step on."""
    _check_active(run)
    _check_serving({hospital}, run.task_id)
    run.hospitals.add(hospital)
    engine.announce(run)


@transaction.atomic
def withdraw(run: Run, hospital: Hospital) -> None:
    """It is asked nothing more. What it has sent stays in the model."""
    _check_active(run)
    engine.announce(run)
    run.hospitals.remove(hospital)


ACTIONS: dict[str, Callable[[Run], None]] = {"pause": pause, "resume": resume, "cancel": cancel}


def serving(task: str) -> list[Hospital]:
    return [h for h in Hospital.objects.exclude(node=None).select_related("node") if task in h.node.tasks]


def _check_serving(hospitals: set[Hospital], task: str) -> None:
    if unable := sorted(hospital.name for hospital in hospitals.difference(serving(task))):
        raise ConferraError(f"These hospitals have no node that serves {task}: {', '.join(unable)}.")


def _check_active(run: Run) -> None:
    run.refresh_from_db()
    if not run.is_active:
        raise ConflictError(f"The run has already ended: it is {run.status}.")


def _change(run: Run, before: Run.Status, after: Run.Status) -> None:
    if not Run.objects.filter(id=run.id, status=before).update(status=after, error=""):
        raise ConflictError(f"The run is not {before}.")
    engine.announce(run)
