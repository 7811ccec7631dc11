"""Deleting cases for good, on request and when they expire."""

from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from portal.audit.log import record
from portal.audit.models import Action
from portal.cases import agreement, readings
from portal.cases.consumers import announce
from portal.cases.models import Case, Image, RefusedFile
from portal.storage import store
from portal.stores.disk import Disk

#: An upload writes its files before its rows, and a batch may still be arriving.
GRACE = timedelta(hours=1)


@transaction.atomic
def delete_case(case: Case) -> None:
    # Nobody is told that a case is gone while its scans cannot be reached.
    store().probe()
    announce(case)
    case.delete()
    readings.forget()
    transaction.on_commit(empty_journal)


def empty_journal() -> None:
    """SQLite overwrites deleted rows in the database file, but its log keeps copies until it is cut."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def sweep() -> bool:
    """Delete one expired case or, when there is none, whatever a crash left behind."""
    oldest_kept = timezone.now() - timedelta(days=settings.CASE_RETENTION_DAYS)
    with transaction.atomic():
        if case := Case.objects.filter(created__lt=oldest_kept).first():
            agreement.keep_counts(case)
            record(None, Action.DELETED, case, "expired")
            delete_case(case)
            return True
    stale = RefusedFile.objects.filter(created__lt=timezone.now() - GRACE)
    stale.exclude(batch_key__in=Case.objects.values("batch_key")).delete()
    _remove_stray_files()
    return False


def _remove_stray_files() -> None:
    # The rows are read after the files, so that none that has arrived meanwhile is missed.
    old = list(store().older_than(settings.PORTAL_HOME / "scans", GRACE.total_seconds()))
    known = {image_id.hex for image_id in Image.objects.values_list("id", flat=True).iterator()}
    for path in old:
        if path.name not in known:
            store().unlink(path)
    for path in Disk().older_than(Path(settings.FILE_UPLOAD_TEMP_DIR), GRACE.total_seconds()):
        if path.match("*.upload*"):
            path.unlink(missing_ok=True)
