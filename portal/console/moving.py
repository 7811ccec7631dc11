"""Moving a one-machine portal's database to PostgreSQL."""

from itertools import islice
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.db import Error, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from tqdm import tqdm

from federation.errors import ConferraError
from federation.home import home, sole_use
from portal.accounts.models import User
from portal.audit.integrity import verify
from portal.audit.log import record
from portal.audit.models import Action, Entry
from portal.console.database import SQLITE_FILE, bring_up_to_date, mark_home, refuse_newer

_SOURCE = "sqlite"
#: Overlays hold their heatmaps.
_ROWS_AT_ONCE = 200


def move_database() -> Path:
    """All or nothing. Returns where the old file now lies."""
    if not settings.CLUSTER:
        raise ConferraError("Set DATABASE_URL, REDIS_URL and CONFERRA_SECRET_KEY to those of the new portal.")
    if not SQLITE_FILE.exists():
        raise ConferraError(f"{home()} holds no database to move. Set CONFERRA_HOME to the portal's home.")
    if (key_file := settings.PORTAL_HOME / "secret-key").read_text() != settings.SECRET_KEY:
        raise ConferraError(f"Set CONFERRA_SECRET_KEY to the text in {key_file}: stored data depends on it.")
    with sole_use(settings.PORTAL_HOME, "portal"):
        _open_source()
        bring_up_to_date()
        try:
            _copy_all()
        except Error as error:
            # The message would quote the row.
            raise ConferraError(f"Nothing was moved: a database reports {type(error).__name__}.") from error
        # Closing empties SQLite's log into the file.
        connections[_SOURCE].close()
        mark_home()
        return SQLITE_FILE.rename(SQLITE_FILE.with_name("moved.sqlite3"))


def _open_source() -> None:
    source = {"ENGINE": "django.db.backends.sqlite3", "NAME": SQLITE_FILE}
    connections.settings[_SOURCE] = connections.configure_settings({"default": source})["default"]
    refuse_newer(applied := MigrationRecorder(connections[_SOURCE]).applied_migrations())
    if MigrationLoader(None).disk_migrations.keys() - applied.keys():
        raise ConferraError(
            "An older release wrote the database. Run `conferra migrate` without the two URLs first."
        )


@transaction.atomic
def _copy_all() -> None:
    if User.objects.exists() or Entry.objects.exists():
        raise ConferraError("The database at DATABASE_URL already holds a portal. Create an empty one.")
    models = apps.get_models(include_auto_created=True)
    total = sum(model._base_manager.using(_SOURCE).count() for model in models)
    with tqdm(total=total, unit=" rows", disable=None) as progress:
        for model in models:
            _copy(model, progress)
    _continue_numbering()
    verify()
    record(None, Action.CHANGED, "database", "moved to PostgreSQL")


def _copy(model: type[Model], progress: tqdm) -> None:
    """Below `save`, which would stamp rows with today's date. Foreign keys are checked at the commit."""
    fields, quoted = model._meta.concrete_fields, connection.ops.quote_name
    table, columns = quoted(model._meta.db_table), ", ".join(quoted(str(field.column)) for field in fields)
    insert = f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    stored = model._base_manager.using(_SOURCE).order_by("pk").values_list(*(each.attname for each in fields))
    rows = (
        [field.get_db_prep_save(value, connection) for field, value in zip(fields, row, strict=True)]
        for row in stored.iterator(_ROWS_AT_ONCE)
    )
    with connection.cursor() as cursor:
        # Migrating has added the built-in tasks and Django's own lists.
        if model is not Entry:
            cursor.execute(f"DELETE FROM {table}")
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            cursor.executemany(insert, batch)
            progress.update(len(batch))


def _continue_numbering() -> None:
    """Past deleted rows too, which nodes and the audit log still name."""
    with connections[_SOURCE].cursor() as source, connection.cursor() as target:
        source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0 AND name != 'django_migrations'")
        for table, last in source.fetchall():
            target.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last])
