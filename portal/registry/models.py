from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import models

from federation.data import tasks
from portal.accounts.models import Role, User
from portal.hospitals.models import Hospital

if TYPE_CHECKING:
    from federation.models.card import Card


class Task(models.Model):
    """Only its protocol is ever edited: nodes' folders and model versions depend on its labels."""

    name = models.CharField(max_length=60, primary_key=True)
    definition = models.JSONField()
    live = models.ForeignKey("ModelVersion", models.PROTECT, null=True, related_name="+")
    #: The versions that were live before, oldest first. A rollback takes the last.
    earlier_live = models.JSONField(default=list)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.spec.title

    @cached_property
    def spec(self) -> tasks.Task:
        return tasks.Task.model_validate(self.definition)

    @property
    def own_live(self) -> "list[ModelVersion]":
        """Hospitals' own models that are used in place of `live`."""
        return [version for version in self.versions.all() if version.is_live_at_hospital]

    def live_for(self, hospital: Hospital | None) -> "ModelVersion | None":
        """The hospital's own model, if one was made live, or else everyone's."""
        own = self.versions.filter(hospital=hospital, is_live_at_hospital=True).first() if hospital else None
        return own or self.live


class ModelVersions(models.QuerySet["ModelVersion"]):
    def live(self) -> "ModelVersions":
        """Tasks' live versions, then hospitals' own."""
        is_shared = models.Q(task__live=models.F("id"))
        return self.filter(is_shared | models.Q(is_live_at_hospital=True)).order_by(
            "is_live_at_hospital", "id"
        )

    def visible_to(self, user: User) -> "ModelVersions":
        if user.role == Role.ADMIN:
            return self.all()
        return self.filter(models.Q(hospital=None) | models.Q(hospital=user.hospital_id))


class ModelVersion(models.Model):
    #: A hash of the card and the weights.
    id = models.CharField(max_length=12, primary_key=True)
    task = models.ForeignKey(Task, models.PROTECT, related_name="versions")
    card_fields = models.JSONField()
    is_synthetic = models.BooleanField()
    created = models.DateTimeField(auto_now_add=True)
    #: The owner of a personalised model, which serves that hospital alone.
    hospital = models.ForeignKey(Hospital, models.PROTECT, null=True, related_name="own_versions")
    is_live_at_hospital = models.BooleanField(default=False)

    objects = ModelVersions.as_manager()

    class Meta:
        ordering = ["-created"]
        constraints = [
            models.UniqueConstraint(
                fields=["task", "hospital"],
                condition=models.Q(is_live_at_hospital=True),
                name="one_own_live_model",
            )
        ]

    def __str__(self) -> str:
        return self.id

    @cached_property
    def card(self) -> "Card":
        # Imported late, so that commands that never touch a model do not load torch.
        from federation.models.card import Card

        return Card.model_validate(self.card_fields)

    @property
    def folder(self) -> Path:
        return settings.PORTAL_HOME / "models" / self.id

    @property
    def is_live(self) -> bool:
        return self.is_live_at_hospital or self.task.live_id == self.id

    @property
    def gives_verdicts(self) -> bool:
        """False if no label was right often enough, on enough held-out patients."""
        cards = self.card.findings.values() or [self.card]
        return not all(card.why_never_sure for card in cards)

    @property
    def is_worse_than_live(self) -> bool:
        """By accuracy or AUC on held-out patients. Figures on synthetic and on real images do not compare."""
        live = self.task.live
        if live is None or self.hospital_id or live.is_synthetic != self.is_synthetic:
            return False
        ours, theirs = self.card.evidence, live.card.evidence
        return ours.accuracy < theirs.accuracy or (ours.auc or 0) < (theirs.auc or 0)
