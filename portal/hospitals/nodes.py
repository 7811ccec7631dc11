"""A node's life: join code, enrolment, heartbeats, revocation."""

import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from federation.errors import ConferraError
from federation.protocol import HEARTBEAT_SECONDS, Enrolment, Heartbeat
from portal.accounts.secrets import bearer_fingerprint, fingerprint
from portal.hospitals.models import Hospital, Node
from portal.web.nudges import nudge

JOIN_CODE_LIFE = timedelta(hours=24)
#: The sockets of admins' and operators' live pages.
DASHBOARDS = "dashboards"

# No I, L, O, 0 or 1: a code may be read out over the phone.
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def issue_join_code(hospital: Hospital) -> str:
    """A code that works once and replaces any earlier one."""
    code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(5)) for _ in range(4))
    hospital.join_code, hospital.join_code_expires = _code_fingerprint(code), timezone.now() + JOIN_CODE_LIFE
    hospital.save(update_fields=["join_code", "join_code_expires"])
    return code


def join_command(address: str, code: str) -> str:
    return f"conferra-node join {address} {code} --task TASK --data FOLDER"


@transaction.atomic
def enrol(enrolment: Enrolment) -> Hospital:
    credential = fingerprint(enrolment.credential)
    hospital = Hospital.objects.filter(join_code=_code_fingerprint(enrolment.code)).first()
    if enrolled := Node.objects.filter(credential=credential).first():
        if hospital is None:
            return enrolled.hospital
        if hospital != enrolled.hospital:
            raise ConferraError(
                f"This node already belongs to {enrolled.hospital}; the code is another hospital's."
            )
    if hospital is None:
        raise ConferraError("The join code is wrong or was already used. Ask your admin for a new one.")
    if hospital.join_code_expires is None or hospital.join_code_expires < timezone.now():
        raise ConferraError("The join code has expired. Ask your admin for a new one.")
    if not enrolment.keys.belong_together:
        raise ConferraError("The node's sealing key is not signed by its signing key.")
    if Node.objects.filter(public_keys__signing=enrolment.keys.signing).exclude(hospital=hospital).exists():
        raise ConferraError("Another hospital's node has the same keys. Give each node a home of its own.")
    revoke(hospital)
    Node.objects.create(hospital=hospital, credential=credential, public_keys=enrolment.keys.model_dump())
    return hospital


@transaction.atomic
def revoke(hospital: Hospital) -> None:
    """End the node's credential, and any code that could make another."""
    Node.objects.filter(hospital=hospital).delete()
    hospital.join_code, hospital.join_code_expires = "", None
    hospital.save(update_fields=["join_code", "join_code_expires"])
    nudge(hospital.group)
    nudge(DASHBOARDS)


def node_of(authorization: str) -> Node | None:
    return (
        Node.objects.select_related("hospital").filter(credential=bearer_fingerprint(authorization)).first()
    )


def record_heartbeat(node: Node, heartbeat: Heartbeat) -> bool:
    """False if the node has been revoked."""
    row, told, now = Node.objects.filter(id=node.id), heartbeat.model_dump(mode="json"), timezone.now()
    if (stored := row.first()) is None:
        return False
    is_news = not stored.is_online or any(getattr(stored, name) != value for name, value in told.items())
    # A node that has no socket sends one every second.
    if is_news or (now - (stored.last_seen or now)).total_seconds() >= HEARTBEAT_SECONDS:
        row.update(last_seen=now, hung_up=False, **told)
    if is_news:
        nudge(DASHBOARDS)
    return True


@transaction.atomic
def record_pulses(heard: Mapping[int, Heartbeat]) -> None:
    """By node: heartbeats that differ from the last in their activity and percent at most."""
    rows = Node.objects.filter(id__in=heard)
    moved, is_news = defaultdict(list), False
    for node in rows.only("activity", "percent", "last_seen", "hung_up"):
        progress = heard[node.id].activity, heard[node.id].percent
        if progress != (node.activity, node.percent):
            moved[progress].append(node.id)
        is_news |= not node.is_online
    rows.update(last_seen=timezone.now(), hung_up=False)
    for (activity, percent), ids in moved.items():
        Node.objects.filter(id__in=ids).update(activity=activity, percent=percent)
    if moved or is_news:
        nudge(DASHBOARDS)


def record_hang_up(node: Node) -> None:
    Node.objects.filter(id=node.id).update(hung_up=True)
    nudge(DASHBOARDS)


def _code_fingerprint(code: str) -> str:
    return fingerprint(re.sub(r"[\s-]", "", code).upper())
