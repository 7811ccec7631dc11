import uuid
from functools import cached_property
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from federation.plan import RunPlan
from portal.hospitals.models import Hospital
from portal.outages import DISK_FULL, outages
from portal.registry.models import ModelVersion, Task

DEFAULT_APPROVAL_SECONDS = 24 * 3600


class Run(models.Model):
    class Status(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"

    ACTIVE = (Status.RUNNING, Status.PAUSED)

    task = models.ForeignKey(Task, models.PROTECT, related_name="runs")
    plan_fields = models.JSONField()
    hospitals = models.ManyToManyField(Hospital, related_name="runs")
    quorum = models.PositiveIntegerField()
    deadline_seconds = models.PositiveIntegerField()
    #: From the start, how long the run waits for operators to approve it, whatever its deadlines.
    approval_seconds = models.PositiveIntegerField(default=DEFAULT_APPROVAL_SECONDS)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)
    #: What stopped or is holding up the run, in plain words.
    error = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)
    ended = models.DateTimeField(null=True)
    model_version = models.ForeignKey(ModelVersion, models.PROTECT, null=True, related_name="runs")
    personal_versions = models.ManyToManyField(ModelVersion, related_name="personal_runs")
    #: The earlier versions that the run's model is compared with.
    rivals = models.ManyToManyField(ModelVersion, related_name="+")
    #: What came of that, by each rival's `scores_key`.
    comparisons = models.JSONField(default=dict)
    #: The digest of each architecture's pretrained weights.
    pretrained = models.JSONField(default=dict)
    #: Phases before this number are given up, and who dropped out of them is forgotten.
    afresh_from = models.PositiveIntegerField(default=0)
    bytes_sent = models.BigIntegerField(default=0)
    bytes_received = models.BigIntegerField(default=0)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @cached_property
    def plan(self) -> RunPlan:
        return RunPlan.model_validate(self.plan_fields)

    @property
    def is_active(self) -> bool:
        return self.status in self.ACTIVE

    @property
    def problem(self) -> str:
        return DISK_FULL if self.status == self.Status.RUNNING and outages.disk_is_full else self.error

    @property
    def seconds(self) -> float:
        return ((self.ended or timezone.now()) - self.created).total_seconds()

    @property
    def approval_seconds_left(self) -> float:
        return max(0, self.approval_seconds - self.seconds)

    @property
    def folder(self) -> Path:
        return settings.PORTAL_HOME / "runs" / str(self.pk)

    def backbone_file(self, digest: str) -> Path:
        return self.folder / f"backbone-{digest}"

    def step_file(self, digest: str) -> Path:
        return self.folder / f"step-{digest}"

    def open_phase(self) -> "Phase | None":
        return self.phases.filter(closed=None).first()


class Phase(models.Model):
    """One exchange with a fixed set of hospitals. Its tensors are files, deleted when it closes."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="phases")
    number = models.PositiveIntegerField()
    round = models.PositiveIntegerField()
    name = models.CharField(max_length=40)
    #: The strategy's request that is under way; it differs from `name` during a roll call.
    step = models.CharField(max_length=40)
    stage = models.CharField(max_length=10)
    activity = models.CharField(max_length=60)
    least_answers = models.PositiveIntegerField()
    #: Why the phase's total was thrown away.
    voided = models.TextField(blank=True)
    request_digest = models.CharField(max_length=64)
    backbone_digest = models.CharField(max_length=64)
    step_digest = models.CharField(max_length=64, default="")
    deadline = models.DateTimeField()
    closed = models.DateTimeField(null=True)
    #: Of all hospitals together, if the phase evaluated a model.
    figures = models.JSONField(null=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="a_phase_opens_once")]

    def __str__(self) -> str:
        return f"{self.run}, round {self.round}: {self.activity}"

    @property
    def seconds_left(self) -> float:
        return max(0, (self.deadline - timezone.now()).total_seconds())

    @property
    def folder(self) -> Path:
        return self.run.folder / f"phase-{self.number}"

    @property
    def request_file(self) -> Path:
        return self.folder / f"request-{self.request_digest}"

    @property
    def state_file(self) -> Path:
        """The rest of the exchange, which follows from the request."""
        return self.folder / f"state-{self.request_digest}"

    @property
    def step_file(self) -> Path:
        return self.run.step_file(self.step_digest)

    @property
    def backbone_file(self) -> Path:
        return self.run.backbone_file(self.backbone_digest)


class Assignment(models.Model):
    """One hospital's part in a phase."""

    class State(models.TextChoices):
        AWAITED = "awaited"
        RECEIVED = "received"
        FAILED = "failed"
        MISSED = "missed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    phase = models.ForeignKey(Phase, models.CASCADE, related_name="assignments")
    hospital = models.ForeignKey(Hospital, models.PROTECT, related_name="assignments")
    state = models.CharField(max_length=10, choices=State, default=State.AWAITED)
    problem = models.TextField(blank=True)
    update_digest = models.CharField(max_length=64, blank=True)
    #: The hospital's own figures, if the phase evaluated a model on enough of its patients.
    figures = models.JSONField(null=True)

    class Meta:
        ordering = ["hospital__name"]
        constraints = [models.UniqueConstraint(fields=["phase", "hospital"], name="one_update_a_hospital")]
        indexes = [models.Index(fields=["hospital", "state"])]

    def __str__(self) -> str:
        return f"{self.hospital} in {self.phase}"

    def update_file(self, digest: str) -> Path:
        return self.phase.folder / f"update-{self.id}-{digest}"
