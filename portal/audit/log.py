"""Writing to the audit log: `record(request, Action.STARTED, run)`."""

from datetime import timedelta

from django.db import models, transaction
from django.http import HttpRequest
from django.utils import timezone
from rest_framework.request import Request

from portal.audit.models import NO_DIGEST, Action, Entry

#: Brackets keep it apart from every username.
PORTAL = "(portal)"
#: An open case is fetched every few seconds, and a series arrives slice by slice.
REPEATED_ACTIONS = (Action.VIEWED, Action.UPLOADED)
REPEAT_AFTER = timedelta(minutes=10)


def record(
    request: HttpRequest | Request | None,
    action: Action,
    subject: models.Model | str,
    detail: str = "",
    *,
    actor: str = "",
) -> None:
    """With no request, the portal itself acted. Entries are kept for good: no patient data, no secret."""
    fields = {
        "actor": actor or (request.user.get_username() if request else PORTAL),
        "address": request.META.get("REMOTE_ADDR", "") if request else "",
        "action": action.value,
        "subject": subject if isinstance(subject, str) else f"{subject._meta.verbose_name} {subject.pk}",
        "detail": detail,
    }
    # PostgreSQL would store another text than the one that is hashed.
    fields = {name: text.replace("\0", "\ufffd") for name, text in fields.items()}
    recent = Entry.objects.filter(time__gt=timezone.now() - REPEAT_AFTER, **fields)
    if action in REPEATED_ACTIONS and recent.exists():
        return
    # The transaction takes the write lock as it begins, so two entries never follow the same one.
    with transaction.atomic():
        last = Entry.objects.last()
        entry = Entry(number=last.number + 1 if last else 1, time=timezone.now(), **fields)
        entry.digest = entry.digest_after(last.digest if last else NO_DIGEST)
        entry.save(force_insert=True)
