"""Checks on the database, for commands that may be pointed at any home."""

from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from federation.errors import ConferraError
from federation.home import home
from portal import locks
from portal.audit.integrity import forbid_changes

SQLITE_FILE = settings.PORTAL_HOME / "portal.sqlite3"
_ON_POSTGRESQL = settings.PORTAL_HOME / "on-postgresql"


def require_database() -> None:
    if settings.CLUSTER:
        _require_server()
        if not connection.introspection.table_names():
            raise ConferraError("The database at DATABASE_URL holds no portal.")
    # Connecting would create the file.
    elif not (Path(connection.settings_dict["NAME"]).exists() and connection.introspection.table_names()):
        raise ConferraError(f"{home()} holds no portal. Set CONFERRA_HOME to the portal's home.")


def refuse_newer(applied_migrations: Iterable[tuple[str, str]]) -> None:
    if set(applied_migrations) - MigrationLoader(None).disk_migrations.keys():
        raise ConferraError("This portal's database was written by a newer Conferra. Upgrade to open it.")


def refuse_other_database() -> None:
    """With another database than their own, a home's scans would all be swept away as strays."""
    if settings.CLUSTER and SQLITE_FILE.exists() and not _ON_POSTGRESQL.exists():
        raise ConferraError(
            f"{home()} holds a one-machine portal. Run `conferra movedatabase`, or use another CONFERRA_HOME."
        )
    if not settings.CLUSTER and _ON_POSTGRESQL.exists():
        raise ConferraError(f"The portal in {home()} is on PostgreSQL. Set DATABASE_URL and REDIS_URL.")


def mark_home() -> None:
    _ON_POSTGRESQL.touch(0o600)


def bring_up_to_date() -> None:
    """Of several processes that start together, one migrates and the others wait."""
    if settings.CLUSTER:
        _require_server()
    with locks.holding("migrations"):
        refuse_newer(MigrationRecorder(connection).applied_migrations())
        call_command("migrate", verbosity=0, skip_checks=True)
        forbid_changes()


def _require_server() -> None:
    """The pool would wait half a minute, and then not say why."""
    import psycopg

    try:
        psycopg.connect(**connection.get_connection_params()).close()
    except psycopg.Error as error:
        raise ConferraError(f"PostgreSQL at DATABASE_URL cannot be used: {error}") from error
