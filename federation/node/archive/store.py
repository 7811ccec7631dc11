"""The archive's database and its de-identified copies, shared by several threads and processes."""

import errno
import hmac
import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from federation.data.splits import fold_of
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.home import home, is_disk_full
from federation.imaging.pseudonyms import Pseudonyms
from federation.node.archive import label_schema
from federation.node.archive.records import GONE, Patient
from federation.node.archive.schema import FORMAT, SCHEMA
from federation.node.cache import Cache, empty_log
from federation.node.state import open_ledger
from federation.privacy.salt import salt_of

#: No copy is stored below this, so that the node can still label, withdraw and answer.
RESERVE_BYTES = 100 * 2**20
_COPIES_IN_A_FOLDER = 1000
_FLUSHERS = 8


class DiskFullError(ConferraError):
    errno = errno.ENOSPC

    def __init__(self) -> None:
        super().__init__("The archive's disk is full. Make room and try again; what is stored is kept.")


class _Pending:
    """What a transaction does outside the database."""

    def __init__(self) -> None:
        self.written: list[Path] = []
        self.spent: list[Path] = []
        self.pictures: dict[str, dict[str, np.ndarray]] = {}
        self.erased: list[str] = []


class Archive:
    def __init__(self) -> None:
        self.folder, self._cache_file = home("archive"), home("node") / "cache.sqlite3"
        self._copies = home("archive", "copies")
        self._here = threading.local()
        with FileLock(home("archive", "locks") / "opening"):
            self._create()
            self.cache.serve_archive()
            self.salt = self._share_salt()
        self.pseudonyms = Pseudonyms(self.salt)

    @property
    def db(self) -> sqlite3.Connection:
        if not hasattr(self._here, "db"):
            db = sqlite3.connect(self.folder / "archive.sqlite3", timeout=120, isolation_level=None)
            db.row_factory = sqlite3.Row
            db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;")
            self._here.db = db
        return self._here.db

    @property
    def cache(self) -> Cache:
        if not hasattr(self._here, "cache"):
            self._here.cache = Cache(self._cache_file)
        return self._here.cache

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Rows, copies and pictures are stored together or not at all. It shuts out every other writer."""
        if self.db.in_transaction:
            yield
            return
        pending = self._here.pending = _Pending()
        try:
            with self.db:
                self.db.execute("BEGIN IMMEDIATE")
                yield
                _flush(pending.written)
                for task, pictures in pending.pictures.items():
                    self.cache.add_pictures(task, pictures)
                if pending.erased:
                    self.cache.erase(pending.erased)
                # An interruption from here on may come after the commit, so the copies must stay.
                pending.written.clear()
        except BaseException as error:
            _unlink(pending.written)
            if is_disk_full(error):
                raise DiskFullError from error
            raise
        finally:
            del self._here.pending
        _unlink(pending.spent)
        if pending.erased:
            empty_log(self.db)

    def update(self, image: int, columns: Mapping[str, Any]) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.db.execute(f"UPDATE images SET {assignments} WHERE id = ?", [*columns.values(), image])

    def row(self, image: int) -> sqlite3.Row:
        query = "SELECT * FROM images WHERE id = ? AND state != ?"
        row = self.db.execute(query, [image, GONE]).fetchone() if 0 < image < 2**63 else None
        if row is None:
            raise ConferraError(f"The archive has no image {image}.")
        return row

    def read_copy(self, name: str) -> bytes:
        try:
            return (self._copies / name).read_bytes()
        except OSError as error:
            raise ConferraError(f"The archive's copy {name} cannot be read: {error.strerror}.") from error

    def write_copy(self, image: int, data: bytes, suffix: str) -> str:
        """Within a transaction. It never writes over a copy, which a rollback would need."""
        if shutil.disk_usage(self._copies).free < RESERVE_BYTES + len(data):
            raise DiskFullError
        name = f"{image // _COPIES_IN_A_FOLDER}/{image}-{secrets.token_hex(4)}{suffix}"
        path = self._copies / name
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700)
            _flush_one(self._copies)
        self._here.pending.written.append(path)
        path.write_bytes(data)
        return name

    def discard_copy(self, name: str | None) -> None:
        """Once the transaction is stored."""
        if name:
            self._here.pending.spent.append(self._copies / name)

    def add_picture(self, task: str, key: str, picture: np.ndarray) -> None:
        """Within a transaction, so that no picture reaches the cache after its patient's withdrawal."""
        self._here.pending.pictures.setdefault(task, {})[key] = picture

    def erase_pictures(self, keys: list[str]) -> None:
        """With the transaction, which then leaves no deleted row in the log either."""
        self._here.pending.erased += keys

    def sweep(self) -> None:
        """Remove the copies that a killed process left without a row."""
        with self.transaction():
            known = {name for [name] in self.db.execute("SELECT copy FROM images")}
            for folder in self._copies.iterdir():
                _unlink([file for file in folder.glob("*") if f"{folder.name}/{file.name}" not in known])

    def task(self, name: str) -> Task:
        row = self.db.execute("SELECT definition FROM tasks WHERE name = ?", [name]).fetchone()
        if row is None:
            raise ConferraError(f"The archive has no task {name!r}.")
        return _parse_task(row[0])

    def tasks(self) -> list[Task]:
        return [_parse_task(text) for [text] in self.db.execute("SELECT definition FROM tasks ORDER BY name")]

    def patient(self, written: str) -> Patient | None:
        pseudonym = self.pseudonyms.patient(written)
        return Patient(pseudonym, fold_of(written)) if pseudonym else None

    def exact(self, written: str) -> str:
        """Unlike a pseudonym, this tells 1-23 from 12-3."""
        text = written.strip().casefold()
        return text and self.keyed("exact", text)

    def keyed(self, purpose: str, text: str) -> str:
        message = f"{purpose}\0{text}".encode(errors="backslashreplace")
        return hmac.digest(self.salt, message, "sha256")[:16].hex()

    def is_barred(self, *names: str) -> bool:
        query = f"SELECT 1 FROM barred WHERE name IN ({', '.join('?' * len(names))})"
        return self.db.execute(query, names).fetchone() is not None

    def _create(self) -> None:
        try:
            stored = self.db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise ConferraError(f"The archive in {self.folder} cannot be opened: {error}.") from error
        if stored > FORMAT:
            raise ConferraError(f"The archive in {self.folder} was written by a newer Conferra.")
        if not stored:
            schema = SCHEMA + label_schema.SCHEMA
            self.db.executescript(
                f"PRAGMA journal_mode = WAL; BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
            )

    def _share_salt(self) -> bytes:
        """The ledger's, so that a pseudonym is the name under which earlier releases know the patient."""
        own = self.db.execute("SELECT key FROM keys WHERE name = 'salt'").fetchone()
        ledger = open_ledger()
        with ledger.transaction():
            salt = salt_of(ledger, own and own[0])
        if own is None:
            self.db.execute("INSERT INTO keys VALUES ('salt', ?)", [salt])
        return own[0] if own else salt


def open_archive() -> Archive:
    return _archive_of(home(), os.getpid())


@lru_cache(maxsize=1)
def _archive_of(node_home: Path, process: int) -> Archive:
    return Archive()


@lru_cache(maxsize=64)
def _parse_task(definition: str) -> Task:
    return Task.model_validate_json(definition)


def _flush(files: list[Path]) -> None:
    """Side by side, since a file system then commits its journal once for all of them."""
    if files:
        with ThreadPoolExecutor(_FLUSHERS) as pool:
            list(pool.map(_flush_one, [*files, *{file.parent for file in files}]))


def _flush_one(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unlink(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
