"""Restoring a backup into an empty home."""

import json
import sqlite3
import tempfile
import zlib
from contextlib import closing
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.db import connection

from federation.errors import ConferraError
from federation.home import PARTIAL, home, remove, sole_use
from portal.audit.log import record
from portal.audit.models import Action
from portal.console.backups import layout
from portal.console.database import refuse_newer
from portal.console.models import FilesMark
from portal.console.server import prepared_portal
from portal.runs import engine
from portal.runs.models import Run
from portal.storage import store
from portal.stores import joining
from portal.stores.moving import copy_checked


def restore_backup(source: Path) -> str:
    """Returns when the backup was made."""
    if connection.vendor != "sqlite":
        raise ConferraError(layout.BY_OTHER_MEANS)
    with sole_use(settings.PORTAL_HOME, "portal"), joining.explaining_outage():
        if _holds_state():
            raise ConferraError(f"{home()} already holds a portal. Set CONFERRA_HOME to an empty folder.")
        if settings.BUCKET and (joining.lasting_files(store()) or store().exists(joining.mark_file())):
            raise ConferraError("The bucket already holds a portal. Set CONFERRA_S3_URL to an empty one.")
        joining.refuse_versioning()
        with tempfile.TemporaryDirectory(dir=settings.PORTAL_HOME, prefix=PARTIAL) as staging:
            created = _unpack(source, Path(staging))
            _move_in(Path(staging))
    with prepared_portal():
        for run in Run.objects.filter(status__in=Run.ACTIVE):
            reason = "The portal was restored from a backup, which holds no updates. Start the run again."
            engine.end(run, Run.Status.FAILED, reason)
        record(None, Action.RESTORED, "backup", f"made {created}")
    return created


def _holds_state() -> bool:
    """Also the remains of a portal whose database was lost: they may be newer than the backup."""
    patterns = (f"{layout.DATABASE}*", f"{layout.MODELS}/*", f"{layout.SCANS}/*", "runs/*")
    return any(any(settings.PORTAL_HOME.glob(pattern)) for pattern in patterns)


def _unpack(source: Path, staging: Path) -> str:
    try:
        with ZipFile(source) as archive:
            manifest = json.loads(archive.read(layout.MANIFEST))
            if manifest["format"] != layout.FORMAT:
                raise ConferraError("This backup was written by a newer Conferra. Upgrade to restore it.")
            stored = filter(layout.STORED_FILE.fullmatch, archive.namelist())
            for name in (layout.SECRET_KEY, layout.DATABASE, *stored):
                # Extracting checks each file's CRC.
                Path(archive.extract(name, staging)).chmod(0o600)
        with closing(sqlite3.connect(staging / layout.DATABASE)) as database:
            refuse_newer(database.execute("SELECT app, name FROM django_migrations"))
            # The files get a new place. An older database has no mark.
            if database.execute(f"PRAGMA table_info({FilesMark._meta.db_table})").fetchall():
                database.executescript(f"DELETE FROM {FilesMark._meta.db_table}")
        return str(manifest["created"])
    except OSError as error:
        raise ConferraError(f"{source} cannot be restored: {error.strerror}.") from error
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, sqlite3.Error) as error:
        raise ConferraError(f"{source} is damaged, or is not a Conferra backup.") from error


def _move_in(staging: Path) -> None:
    """The database goes last, so that it never names a file that has not arrived."""
    if settings.BUCKET:
        for file in [*staging.glob(f"{layout.MODELS}/*/*"), *staging.glob(f"{layout.SCANS}/*")]:
            copy_checked(file, settings.PORTAL_HOME / file.relative_to(staging))
        remove(staging / layout.MODELS)
        remove(staging / layout.SCANS)
    remove(joining.mark_file())
    for name in (layout.MODELS, layout.SCANS, layout.SECRET_KEY, layout.DATABASE):
        if (path := staging / name).is_dir():
            path.chmod(0o700)
        if path.exists():
            path.replace(settings.PORTAL_HOME / name)
