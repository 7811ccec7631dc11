"""A run as an admin reads it, for the dashboard and REST alike."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from federation.protocol import Problem
from portal.hospitals.models import Hospital
from portal.registry.models import ModelVersion
from portal.runs.models import Assignment, Phase, Run
from portal.runs.options import changed_settings

State = Assignment.State
UNDECIDED = "waiting for approval"
#: Decoding these for every hospital would take longer than the rest of the query.
UNSHOWN_OF_NODES = ("node__public_keys", "node__tasks", "node__shared_weights", "node__counts")


@dataclass
class Member:
    hospital: Hospital
    #: One of: done, working, waiting, waiting for approval, refused, offline, failed, missed, not asked.
    state: str
    detail: str = ""
    percent: int | None = None
    #: Round to held-out figures; None where the hospital had too few patients to disclose them.
    figures: dict[int, dict[str, Any] | None] = field(default_factory=dict)

    @property
    def is_awaited(self) -> bool:
        return self.state in ("working", "waiting", "offline", UNDECIDED)

    @property
    def latest(self) -> dict[str, Any] | None:
        return self.figures[max(self.figures)] if self.figures else None


@dataclass
class RunProgress:
    run: Run
    phase: Phase | None
    members: list[Member]
    #: Round to held-out figures of all hospitals together.
    figures: dict[int, dict[str, Any]]

    @property
    def voided(self) -> list[Phase]:
        return list(self.run.phases.exclude(voided=""))

    @property
    def personal_versions(self) -> list[str]:
        return list(self.run.personal_versions.values_list("id", flat=True))

    @property
    def own_models(self) -> list[ModelVersion]:
        return list(self.run.personal_versions.select_related("hospital", "task").order_by("hospital__name"))

    @property
    def settings(self) -> str:
        return changed_settings(self.run.plan)

    @property
    def could_join(self) -> list[Hospital]:
        others = Hospital.objects.exclude(runs=self.run).exclude(node=None).select_related("node")
        return [hospital for hospital in others if self.run.task_id in hospital.node.tasks]

    @cached_property
    def undecided(self) -> list[Hospital]:
        return [member.hospital for member in self.members if member.state == UNDECIDED]

    @property
    def can_spare_undecided(self) -> bool:
        others = sum(member.state in ("done", "working", "waiting", "offline") for member in self.members)
        return self.phase is not None and others >= self.phase.least_answers

    @cached_property
    def awaited(self) -> list[Hospital]:
        return [member.hospital for member in self.members if member.is_awaited]

    @property
    def latest(self) -> dict[str, Any] | None:
        return self.figures[max(self.figures)] if self.figures else None


class _Part(NamedTuple):
    """What is shown of an assignment. A masked round has a dozen for each hospital."""

    state: str
    problem: str


def progress_of(run: Run) -> RunProgress:
    phase = run.phases.last()
    this_round = Assignment.objects.filter(phase__run=run, phase__round=phase.round if phase else 0)
    parts = this_round.order_by("phase_id").values_list("hospital", "state", "problem")
    latest = {hospital: _Part(state, problem) for hospital, state, problem in parts}
    hospitals = run.hospitals.select_related("node").defer(*UNSHOWN_OF_NODES)
    members = {hospital.id: _member(run, hospital, latest.get(hospital.id)) for hospital in hospitals}
    evaluations = Assignment.objects.filter(
        phase__run=run, phase__figures__isnull=False, state=State.RECEIVED
    )
    for hospital, number, own in evaluations.order_by("phase_id").values_list(
        "hospital", "phase__round", "figures"
    ):
        if hospital in members:
            members[hospital].figures[number] = own
    overall = {number: own for number, own in run.phases.values_list("round", "figures") if own}
    return RunProgress(run, phase, list(members.values()), overall)


def _member(run: Run, hospital: Hospital, assignment: _Part | None) -> Member:
    node = hospital.node_or_none
    if node and run.is_active and run.id in node.refused_runs:
        return Member(hospital, "refused", Problem.DECLINED)
    is_awaited = assignment is not None and assignment.state == State.AWAITED
    if node and run.is_active and run.id in node.undecided_runs:
        if not is_awaited:
            return Member(hospital, "not asked", "It joins if its operator approves the run.")
        absence = "" if node.is_online else " The node is not connected."
        return Member(hospital, UNDECIDED, f"Its operator has not decided yet.{absence}")
    if assignment is None:
        return Member(hospital, "not asked")
    if assignment.state == State.RECEIVED:
        return Member(hospital, "done")
    if not is_awaited:
        return Member(hospital, assignment.state, assignment.problem or "No answer came in time.")
    if node is None or not node.is_online:
        return Member(hospital, "offline", "The node is not connected.")
    return (
        Member(hospital, "working", node.activity, node.percent)
        if node.activity
        else Member(hospital, "waiting")
    )
