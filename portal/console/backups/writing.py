"""Making a backup, while the portal runs or not."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection
from django.utils import timezone

from federation.errors import ConferraError
from federation.home import PARTIAL, replacing
from federation.models.bundle import CARD_FILE, WEIGHTS_FILE
from portal.audit.log import record
from portal.audit.models import Action
from portal.cases.models import Image
from portal.console.backups import layout
from portal.console.database import require_database
from portal.registry.models import ModelVersion
from portal.storage import store
from portal.stores.joining import explaining_outage


def write_backup(target: Path) -> list[str]:
    """Returns what the database names but the home has lost."""
    if connection.vendor != "sqlite":
        raise ConferraError(layout.BY_OTHER_MEANS)
    require_database()
    if target.exists():
        raise ConferraError(f"{target} exists already. Choose another name.")
    try:
        with (
            explaining_outage(),
            replacing(target) as file,
            ZipFile(file, "w", strict_timestamps=False) as archive,
            tempfile.TemporaryDirectory(dir=target.parent, prefix=PARTIAL) as staging,
        ):
            record(None, Action.EXPORTED, "backup")
            snapshot = Path(staging, layout.DATABASE)
            lost = _copy_stored_files(archive, snapshot)
            archive.write(snapshot, layout.DATABASE, ZIP_DEFLATED)
            archive.writestr(layout.SECRET_KEY, settings.SECRET_KEY)
            manifest = {"format": layout.FORMAT, "created": timezone.now().isoformat()}
            archive.writestr(layout.MANIFEST, json.dumps(manifest))
    except OSError as error:
        raise ConferraError(f"The backup cannot be written to {target}: {error.strerror}.") from error
    return sorted(lost)


def _copy_stored_files(archive: ZipFile, snapshot: Path) -> set[str]:
    """Leaves a snapshot whose files are all in the archive.

    A file that is absent may belong to a case that was deleted a moment ago. A fresh snapshot tells.
    """
    copied: set[str] = set()
    absent: set[str] = set()
    while True:
        wanted = _take_snapshot(snapshot)
        newly_absent: set[str] = set()
        for name in sorted(wanted - copied - absent):
            (copied if _copy(archive, name) else newly_absent).add(name)
        if not newly_absent:
            return absent & wanted
        absent |= newly_absent


def _copy(archive: ZipFile, name: str) -> bool:
    path = settings.PORTAL_HOME / name
    try:
        for file in [path / CARD_FILE, path / WEIGHTS_FILE] if name.startswith(layout.MODELS) else [path]:
            with store().local(file) as copy:
                archive.write(copy, file.relative_to(settings.PORTAL_HOME))
    except FileNotFoundError:
        return False
    return True


def _take_snapshot(snapshot: Path) -> set[str]:
    """Copy the database as it is at one instant, and name the files and folders that the copy needs."""
    snapshot.unlink(missing_ok=True)
    connection.ensure_connection()
    try:
        connection.connection.execute("VACUUM INTO ?", [str(snapshot)])
    except sqlite3.OperationalError as error:
        raise ConferraError(f"The database cannot be copied: {error}.") from error
    with closing(sqlite3.connect(snapshot, isolation_level=None)) as copy:
        # A session's key is stored as it is, and would log its reader in to the running portal.
        copy.executescript(f"PRAGMA secure_delete = ON; DELETE FROM {Session._meta.db_table};")
        return {
            f"{folder}/{key}"
            for folder, model in ((layout.SCANS, Image), (layout.MODELS, ModelVersion))
            for (key,) in copy.execute(f"SELECT id FROM {model._meta.db_table}")
        }
