"""The database of what the operator decided, what was sent and what the worker is doing."""

import sqlite3
import threading
from pathlib import Path

from federation.errors import ConferraError
from federation.home import home
from federation.node.state import state_lock

FORMAT = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    key TEXT PRIMARY KEY, hub TEXT, run INT, plan TEXT, sizes TEXT, seen TEXT, active INT,
    decision TEXT, decided TEXT, decided_by TEXT
);
CREATE INDEX IF NOT EXISTS active_runs ON runs (hub, active);
CREATE TABLE IF NOT EXISTS sent (
    id INTEGER PRIMARY KEY, sameness TEXT UNIQUE, run INT, fields TEXT, layout TEXT, times INT, last TEXT
);
CREATE INDEX IF NOT EXISTS sent_by_run ON sent (run);
CREATE TABLE IF NOT EXISTS layouts (digest TEXT PRIMARY KEY, shapes TEXT);
CREATE TABLE IF NOT EXISTS worker (id INTEGER PRIMARY KEY, fields TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

_of_thread = threading.local()


def record() -> sqlite3.Connection:
    """This thread's connection. As a context manager it is a transaction."""
    file = home() / "record.sqlite3"
    if getattr(_of_thread, "file", None) != file:
        _of_thread.db, _of_thread.file = _open(file), file
    return _of_thread.db


def _open(file: Path) -> sqlite3.Connection:
    # SQLite does not wait its turn for a change of journal mode.
    with state_lock():
        db = sqlite3.connect(file, timeout=60, isolation_level="IMMEDIATE")
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise ConferraError(f"{file} was written by a newer Conferra.")
        if version < FORMAT:
            db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
    db.row_factory = sqlite3.Row
    return db
