import hashlib
import json
from datetime import UTC

from django.db import models

#: What the first entry is chained to.
NO_DIGEST = "0" * 64


class Action(models.TextChoices):
    VIEWED = "viewed"
    UPLOADED = "uploaded"
    EXPORTED = "exported"
    CREATED = "created"
    CHANGED = "changed"
    DELETED = "deleted"
    STARTED = "started"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled back"
    ISSUED = "issued"
    REVOKED = "revoked"
    RESTORED = "restored"
    LOGGED_IN = "logged in"
    LOGGED_OUT = "logged out"
    FAILED_LOGIN = "failed to log in"


class Entry(models.Model):
    """Text and no foreign key, so that an entry outlives what it names."""

    number = models.PositiveBigIntegerField(primary_key=True)
    time = models.DateTimeField()
    actor = models.CharField(max_length=150)
    address = models.CharField(max_length=64, blank=True)
    action = models.CharField(max_length=24)
    subject = models.TextField()
    detail = models.TextField(blank=True)
    digest = models.CharField(max_length=64)

    class Meta:
        ordering = ["number"]
        indexes = [
            models.Index(name="entries_by_subject", fields=["subject", "time"]),
            models.Index(name="entries_by_action", fields=["action", "number"]),
        ]

    def __str__(self) -> str:
        """Enough to prove later that the log up to here is unchanged."""
        return f"{self.number}:{self.digest}"

    @property
    def utc_time(self) -> str:
        return self.time.astimezone(UTC).isoformat(timespec="microseconds")

    def digest_after(self, previous: str) -> str:
        texts = [self.utc_time, self.actor, self.address, self.action, self.subject, self.detail]
        return hashlib.sha256(json.dumps([previous, self.number, *texts]).encode()).hexdigest()
