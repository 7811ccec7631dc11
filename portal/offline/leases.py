"""Who may hold a copy of a model, and for how long.

A lease is a signed note that only lets a device ask whether its copy still stands, so it needs no login.
"""

import time
from typing import Literal

from django.core import signing
from pydantic import BaseModel, ValidationError

from federation.models.portable.description import edition, why_not_portable
from portal.accounts.models import Role, User
from portal.registry.downloads import withholding
from portal.registry.models import ModelVersion

DAYS = 14
SECONDS = DAYS * 24 * 3600
EXPIRED = f"This copy expired: a model works for {DAYS} days after it was last renewed."
REPLACED = "The portal has changed or rolled back its live model."

_signer = signing.Signer(salt="portal.offline.lease")


class Lease(BaseModel):
    format: Literal[1] = 1
    user: int
    #: Changes with the password, so that a reset also ends the copies on a lost device.
    login: str
    version: str
    edition: str
    ends: float


def issue(user: User, version: ModelVersion) -> str:
    lease = Lease(
        user=user.id, login=_login_of(user), version=version.id, edition=edition(), ends=time.time() + SECONDS
    )
    return _signer.sign_object(lease.model_dump())


def why_withheld(version: ModelVersion) -> str:
    if not (hospitals := withholding(version)):
        return ""
    return (
        "This model may leave the portal only while every hospital that trained it allows that. "
        f"The operators of these must run `conferra-node allow --task {version.task_id} --weights`: "
        f"{', '.join(map(str, hospitals))}."
    )


def obstacle(version: ModelVersion) -> str:
    """Empty if a clinician whom the version serves may have a copy."""
    return why_not_portable(version.card.plan) or why_withheld(version)


def standing(signed: str) -> tuple[float, str]:
    """The seconds that a copy has left, or zero and the reason."""
    try:
        lease = Lease.model_validate(_signer.unsign_object(signed))
    except (signing.BadSignature, ValidationError):
        return 0, "The portal does not know this copy."
    reason = _why_ended(lease)
    return (0 if reason else lease.ends - time.time()), reason


def _why_ended(lease: Lease) -> str:
    """Whoever holds the device reads this, so it names no person and no hospital."""
    user = User.objects.filter(id=lease.user, is_active=True, role=Role.CLINICIAN).first()
    version = ModelVersion.objects.filter(id=lease.version).first()
    if lease.ends <= time.time():
        return EXPIRED
    if user is None or _login_of(user) != lease.login:
        return "The account that downloaded this copy was disabled, or its password was changed."
    if version is None or version.task.live_for(user.hospital) != version:
        return REPLACED
    if withholding(version):
        return "A hospital that trained this model no longer allows it to leave the portal."
    return "" if lease.edition == edition() else "The portal was upgraded, and its rules may have changed."


def _login_of(user: User) -> str:
    return user.get_session_auth_hash()[:16]
