"""How a run treats hospitals whose operators have not approved it. Nodes tell of that in their heartbeats."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from portal.hospitals.models import Node
from portal.runs.models import Assignment, Phase, Run

#: The deadline is moved in steps of this, so that a waiting run does not write every second.
_STEP = timedelta(seconds=30)


def willing(run: Run, nodes: Sequence[Node]) -> list[Node]:
    """Those worth asking. One that is left out joins at the next step, once its operator approves."""
    unrefused = [node for node in nodes if run.id not in node.refused_runs]
    decided = [node for node in unrefused if run.id not in node.undecided_runs]
    if not run.approval_seconds_left and len(decided) >= run.quorum:
        return decided
    # Short of a quorum, the refusals themselves pause the run, and say why.
    return unrefused if len(unrefused) >= run.quorum else list(nodes)


def hold_deadline(run: Run, phase: Phase) -> None:
    """A person's time does not count against a phase, so a node has its full time after an approval."""
    fresh = timezone.now() + timedelta(seconds=run.deadline_seconds)
    if phase.deadline < fresh and run.approval_seconds_left and undecided(run, phase):
        phase.deadline = fresh + min(_STEP, timedelta(seconds=run.approval_seconds_left))
        phase.save(update_fields=["deadline"])


def undecided(run: Run, phase: Phase) -> list[int]:
    """The hospitals that the phase awaits only because their operators have not decided."""
    awaited = phase.assignments.filter(state=Assignment.State.AWAITED)
    told = awaited.values_list("hospital_id", "hospital__node__undecided_runs")
    return [hospital for hospital, runs in told if run.id in (runs or ())]
