"""Each check raises unless its part of the portal is well. The message goes to the log only."""

import os
from contextlib import closing
from functools import cache

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from federation.errors import ConferraError
from portal.outages import DISK_FULL, outages
from portal.storage import store
from portal.workers import workers_alive


def database() -> None:
    with closing(connection), connection.cursor() as cursor:
        cursor.execute("SELECT 1")


def migrations() -> None:
    with closing(connection):
        applied = set(MigrationRecorder.Migration.objects.values_list("app", "name"))
    if applied != _known_migrations():
        raise ConferraError("The database has another version's migrations. Upgrade or restart.")


def redis() -> None:
    if settings.CLUSTER:
        from portal.cluster.hints import client

        client().ping()


def storage() -> None:
    if not os.access(settings.FILE_UPLOAD_TEMP_DIR, os.W_OK):
        raise ConferraError("The portal's home is gone, or cannot be written to.")
    store().probe()


def workers() -> None:
    if not workers_alive():
        raise ConferraError("No worker is running.")


def room() -> None:
    if outages.disk_is_full:
        raise ConferraError(DISK_FULL)


@cache
def _known_migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).disk_migrations)
