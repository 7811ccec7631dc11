import uuid
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models
from django.utils import timezone

from explain.methods import Method
from federation.imaging.editing import Box
from federation.models.opinion import Opinion, Status
from federation.plan import RunPlan
from portal.accounts.models import Role, User

if TYPE_CHECKING:
    from federation.models.decision import DecisionRule


class Kind(models.TextChoices):
    IMAGE = "image"
    SERIES = "series"
    FIELD = "field"


class Urgency(models.IntegerChoices):
    """What the model cannot judge still needs a person, so it comes before a negative."""

    ABNORMAL = 0, "Abnormal"
    SUSPICIOUS = 1, "Suspicious"
    UNSETTLED = 2, "No verdict"
    NOT_JUDGED = 3, "Not judged"
    NO_SIGN = 4, "No sign"


def this_week() -> date:
    today = timezone.localdate()
    return today - timedelta(days=today.weekday())


_IS_ANSWERED = models.ExpressionWrapper(
    models.Q(agrees__isnull=False) | models.Q(diagnosis__isnull=False), models.BooleanField()
)
_URGENT_FIRST = (
    _IS_ANSWERED.asc(),
    models.F("urgency").asc(),
    models.F("score").desc(),
    models.F("created").desc(),
)


class CaseQuerySet(models.QuerySet["Case"]):
    def visible_to(self, user: User) -> "CaseQuerySet":
        return self.filter(hospital=user.hospital_id) if user.role == Role.CLINICIAN else self.none()

    def by_urgency(self) -> "CaseQuerySet":
        return self.order_by(*_URGENT_FIRST)


class Case(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    hospital = models.ForeignKey("hospitals.Hospital", models.CASCADE, related_name="cases")
    task = models.ForeignKey("registry.Task", models.PROTECT, related_name="+")
    version = models.ForeignKey("registry.ModelVersion", models.PROTECT, related_name="+")
    created = models.DateTimeField(auto_now_add=True, db_index=True)
    #: The Monday before it was created.
    week = models.DateField(default=this_week)
    is_synthetic = models.BooleanField()
    #: Keyed hashes under a batch's token, which is never stored, so neither leads back to a patient.
    batch_key = models.CharField(max_length=64, blank=True)
    series_key = models.CharField(max_length=64, blank=True, db_index=True)

    # The clinician's own words.
    reference = models.CharField(max_length=120, blank=True)
    agrees = models.BooleanField(null=True)
    note = models.TextField(max_length=2000, blank=True)
    #: The findings that the clinician sees, where an image may have several. `agrees` then follows from it.
    diagnosis = models.JSONField(null=True, blank=True)
    #: The patient's clinical variables, if the model reads any.
    values = models.JSONField(default=dict, blank=True)

    # Derived from the regions by `summaries.summarise`, so that the worklist can sort and search.
    kind = models.CharField(max_length=8, choices=Kind, default=Kind.IMAGE)
    opinion_fields = models.JSONField(default=dict)
    status = models.CharField(max_length=12, blank=True, default="")
    label = models.TextField(blank=True, default="")
    urgency = models.PositiveSmallIntegerField(choices=Urgency, default=Urgency.UNSETTLED)
    score = models.FloatField(default=0)
    unread = models.PositiveIntegerField(default=0)
    #: Every finding with a positive verdict, where an image may have several.
    suggested = models.TextField(blank=True, default="")
    #: A line for each verdict that `diagnosis` bears on: "agreed" or "disagreed", a space, and the finding.
    matches = models.TextField(blank=True, default="")

    objects = CaseQuerySet.as_manager()

    class Meta:
        ordering = ["-created"]
        indexes = [
            models.Index(models.F("hospital"), *_URGENT_FIRST, name="cases_by_urgency"),
            models.Index(name="cases_by_age", fields=["hospital", "-created"]),
            # The agreement page counts in this one alone, and never reads the table.
            models.Index(
                name="cases_by_week",
                fields=["version", "hospital", "week", "status", "kind", "unread", "agrees"],
            ),
            models.Index(
                name="cases_with_matches",
                fields=["version", "hospital", "week"],
                condition=models.Q(matches__gt=""),
            ),
        ]

    def __str__(self) -> str:
        return f"case-{self.id.hex[:8]}"

    @property
    def opinion(self) -> Opinion:
        return Opinion.model_validate(self.opinion_fields)

    @property
    def plan(self) -> RunPlan:
        """How the model that reads this case was trained."""
        return self.version.card.plan

    @property
    def decision(self) -> "DecisionRule | None":
        """None where each finding has a rule of its own."""
        card = self.version.card
        return None if card.findings else card.decision

    @property
    def review(self) -> str:
        if self.agrees is None:
            return "Not answered" if self.diagnosis is None else "Answered"
        return "Agreed" if self.agrees else "Disagreed"

    @property
    def headline(self) -> str:
        return self.opinion.statement or self.opinion.reason or ""

    @property
    def expires(self) -> datetime:
        return self.created + timedelta(days=settings.CASE_RETENTION_DAYS)

    @property
    def regions(self) -> models.QuerySet["Region"]:
        """Most suspicious first, then those that have no score, of which a drawn one comes first."""
        is_marked = models.ExpressionWrapper(models.Q(origin=Origin.MARKED), models.BooleanField())
        order = (models.F("score").desc(nulls_last=True), is_marked.desc(), "id")
        return Region.objects.filter(image__case=self).order_by(*order)

    @property
    def is_ranked(self) -> bool:
        """Many regions are read, so none gets a verdict. One crop from a series is still only one."""
        if self.kind == Kind.SERIES and self.task.spec.wants_crop:
            return self.regions.filter(origin=Origin.MARKED).count() > 1
        return self.kind != Kind.IMAGE

    @property
    def lead(self) -> "Region":
        """The region that the case opens on. Every image has at least one."""
        return self.regions[0]


class Image(models.Model):
    """One de-identified scan. Its pixels are in a file."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    case = models.ForeignKey(Case, models.CASCADE, related_name="images")
    #: The order of arrival, which sorts images that have no position.
    arrival = models.PositiveIntegerField()
    position_mm = models.FloatField(null=True)
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    #: Of the pixels as uploaded, before any blacking out. It recognises the original file.
    pixel_digest = models.CharField(max_length=64)
    times_blacked_out = models.PositiveIntegerField(default=0)
    skipped_cells = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["position_mm", "arrival"]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def path(self) -> Path:
        return settings.PORTAL_HOME / "scans" / self.id.hex

    @property
    def whole(self) -> Box:
        return Box(0, 0, self.width, self.height)


class Origin(models.TextChoices):
    WHOLE = "whole"
    CELL = "cell"
    MARKED = "marked"


class Region(models.Model):
    """What the model reads at once: a whole image, a cell found in it, or a box that a clinician drew."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="regions")
    origin = models.CharField(max_length=8, choices=Origin)
    x = models.PositiveIntegerField()
    y = models.PositiveIntegerField()
    width = models.PositiveIntegerField()
    height = models.PositiveIntegerField()
    #: None while the region waits to be read.
    opinion_fields = models.JSONField(null=True)
    score = models.FloatField(null=True)
    seconds = models.FloatField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(
                name="unread_regions", fields=["id"], condition=models.Q(opinion_fields__isnull=True)
            )
        ]

    def __str__(self) -> str:
        return f"region {self.pk}"

    @property
    def box(self) -> Box:
        return Box(self.x, self.y, self.width, self.height)

    @property
    def opinion(self) -> Opinion | None:
        return None if self.opinion_fields is None else Opinion.model_validate(self.opinion_fields)

    @property
    def is_declined(self) -> bool:
        return self.opinion_fields is not None and self.opinion_fields["status"] == Status.DECLINED


class Stage(models.TextChoices):
    WAITING = "waiting"
    #: The heatmap can be shown, and waits for its faithfulness check.
    DRAWN = "drawn"
    DONE = "done"
    FAILED = "failed"


class Overlay(models.Model):
    region = models.ForeignKey(Region, models.CASCADE, related_name="overlays")
    method = models.CharField(max_length=24, choices=[(method.value, method.title_text) for method in Method])
    label = models.CharField(max_length=60)
    stage = models.CharField(max_length=8, choices=Stage, default=Stage.WAITING, db_index=True)
    #: Someone is looking at the case, so this goes before a batch's overlays.
    is_awaited = models.BooleanField()
    attempts = models.PositiveSmallIntegerField(default=0)
    seconds = models.FloatField(null=True)
    #: None until checked, and for good if the check failed.
    faithfulness = models.JSONField(null=True)
    heatmap = models.BinaryField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(name="one_overlay_each", fields=["region", "method", "label"])]

    def __str__(self) -> str:
        return f"{self.method} for {self.region_id}"

    @property
    def is_drawn(self) -> bool:
        return self.stage in (Stage.DRAWN, Stage.DONE)


class RefusedFile(models.Model):
    """A file of a batch that was not stored. A series from that batch may lack a slice."""

    batch_key = models.CharField(max_length=64, db_index=True)
    file_key = models.CharField(max_length=64)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"refused file {self.pk}"


class Tally(models.Model):
    """The counts that stay for the agreement page when cases expire."""

    version = models.ForeignKey("registry.ModelVersion", models.CASCADE, related_name="+")
    hospital = models.ForeignKey("hospitals.Hospital", models.CASCADE, related_name="+")
    week = models.DateField()
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_tally_each", fields=["version", "hospital", "week"])]

    def __str__(self) -> str:
        return f"{self.version_id} in the week of {self.week}"
