"""What an admin does to a run."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from federation.errors import ConferraError
from federation.plan import RunPlan
from portal.hospitals.models import Hospital
from portal.runs import engine
from portal.runs.models import Assignment, Run
from portal.web.errors import ConflictError

DEFAULT_DEADLINE_SECONDS = 3600


@transaction.atomic
def start(
    plan: RunPlan,
    hospitals: Sequence[Hospital] = (),
    quorum: int | None = None,
    deadline_seconds: int = DEFAULT_DEADLINE_SECONDS,
) -> Run:
    """With no hospitals named, all that serve the task take part. The quorum defaults to a majority."""
    task = plan.task.name
    serving = [h for h in Hospital.objects.exclude(node=None).select_related("node") if task in h.node.tasks]
    members = set(hospitals or serving)
    if not members:
        raise ConferraError(f"No hospital's node serves {task} yet.")
    if unable := sorted(hospital.name for hospital in members.difference(serving)):
        raise ConferraError(f"These hospitals have no node that serves {task}: {', '.join(unable)}.")
    quorum = quorum or len(members) // 2 + 1
    if quorum > len(members):
        raise ConferraError(f"A quorum of {quorum} is more than the run's {len(members)} hospitals.")
    run = Run.objects.create(
        task_id=task,
        plan_fields=plan.model_dump(mode="json"),
        quorum=quorum,
        deadline_seconds=deadline_seconds,
    )
    run.hospitals.set(members)
    engine.announce(run)
    return run


@transaction.atomic
def pause(run: Run) -> None:
    _change(run, Run.Status.RUNNING, Run.Status.PAUSED)


@transaction.atomic
def resume(run: Run) -> None:
    """Hospitals that failed in the open phase are asked again, and its deadline starts afresh."""
    _change(run, Run.Status.PAUSED, Run.Status.RUNNING)
    if phase := run.open_phase():
        phase.assignments.filter(state=Assignment.State.FAILED).update(
            state=Assignment.State.AWAITED, problem=""
        )
        phase.deadline = timezone.now() + timedelta(seconds=run.deadline_seconds)
        phase.save(update_fields=["deadline"])


@transaction.atomic
def cancel(run: Run) -> None:
    run.refresh_from_db()
    if not run.is_active:
        raise ConflictError(f"The run has already ended: it is {run.status}.")
    engine.end(run, Run.Status.CANCELLED)


ACTIONS: dict[str, Callable[[Run], None]] = {"pause": pause, "resume": resume, "cancel": cancel}


def _change(run: Run, before: Run.Status, after: Run.Status) -> None:
    if not Run.objects.filter(id=run.id, status=before).update(status=after, error=""):
        raise ConflictError(f"The run is not {before}.")
    engine.announce(run)
