from datetime import timedelta
from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone

from federation.privacy.identity import Peer, PublicKeys
from federation.protocol import HEARTBEAT_SECONDS

if TYPE_CHECKING:
    from portal.accounts.models import User

OFFLINE_AFTER = timedelta(seconds=4 * HEARTBEAT_SECONDS)


class HospitalQuerySet(models.QuerySet["Hospital"]):
    def visible_to(self, user: "User") -> "HospitalQuerySet":
        return self if user.hospital_id is None else self.filter(id=user.hospital_id)


class Hospital(models.Model):
    name = models.CharField(max_length=120, unique=True)
    #: Fingerprint of the one code that can enrol a node now.
    join_code = models.CharField(max_length=64, blank=True, db_index=True)
    join_code_expires = models.DateTimeField(null=True, blank=True)

    objects = HospitalQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def node_or_none(self) -> "Node | None":
        return getattr(self, "node", None)

    @property
    def group(self) -> str:
        """The sockets of this hospital's node."""
        return f"node.{self.pk}"


class Node(models.Model):
    hospital = models.OneToOneField(Hospital, models.CASCADE, related_name="node")
    credential = models.CharField(max_length=64, unique=True)
    public_keys = models.JSONField()
    enrolled = models.DateTimeField(auto_now_add=True)
    # The last heartbeat.
    last_seen = models.DateTimeField(null=True)
    hung_up = models.BooleanField(default=False)
    tasks = models.JSONField(default=list)
    shared_weights = models.JSONField(default=list)
    undecided_runs = models.JSONField(default=list)
    refused_runs = models.JSONField(default=list)
    counts = models.JSONField(default=dict)
    activity = models.CharField(max_length=60, blank=True)
    percent = models.PositiveSmallIntegerField(default=0)

    def __str__(self) -> str:
        return f"the node of {self.hospital}"

    @property
    def peer(self) -> Peer:
        return Peer(hospital=self.hospital_id, name=self.hospital.name, keys=PublicKeys(**self.public_keys))

    @property
    def is_online(self) -> bool:
        return (
            not self.hung_up
            and self.last_seen is not None
            and timezone.now() - self.last_seen < OFFLINE_AFTER
        )
