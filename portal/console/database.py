"""Checks on the database, for commands that may be pointed at any home."""

from collections.abc import Iterable
from pathlib import Path

from django.db import connection
from django.db.migrations.loader import MigrationLoader

from federation.errors import ConferraError
from federation.home import home


def require_database() -> None:
    # Connecting would create the file.
    if not (Path(connection.settings_dict["NAME"]).exists() and connection.introspection.table_names()):
        raise ConferraError(f"{home()} holds no portal. Set CONFERRA_HOME to the portal's home.")


def refuse_newer(applied_migrations: Iterable[tuple[str, str]]) -> None:
    if set(applied_migrations) - MigrationLoader(None).disk_migrations.keys():
        raise ConferraError("This portal's database was written by a newer Conferra. Upgrade to open it.")
