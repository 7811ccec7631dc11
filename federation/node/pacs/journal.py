"""What the receiver and the answers have done, for the operator. Nothing in it identifies a patient."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from filelock import FileLock, Timeout

from federation.errors import ConferraError
from federation.home import home

FORMAT = 1
#: How long it is remembered that an image was answered.
KEPT_DAYS = 90

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS events (topic TEXT PRIMARY KEY, time REAL, words TEXT);
CREATE TABLE IF NOT EXISTS answers (
    key TEXT PRIMARY KEY, time REAL, title TEXT, task TEXT, images INTEGER, version TEXT, outcome TEXT,
    delivery TEXT, problem TEXT
);
CREATE INDEX IF NOT EXISTS answers_by_time ON answers (time);
CREATE TABLE IF NOT EXISTS left_out (key TEXT PRIMARY KEY) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
"""


class Topic(StrEnum):
    RECEIVER = "Receiver"
    RECEIVED = "Last image"
    REFUSED = "Last refusal"


class Delivery(StrEnum):
    WAITING = "waiting"
    SENT = "sent"
    GIVEN_UP = "given up"


@dataclass(frozen=True)
class Event:
    topic: str
    time: datetime
    words: str


@dataclass(frozen=True)
class Answer:
    time: datetime
    #: The AE title that was called.
    title: str
    task: str
    images: int
    #: Empty if there was no model.
    version: str
    #: The kind of answer, such as "Declined: no verdict". Never the finding.
    outcome: str
    delivery: Delivery
    problem: str


def note(topic: str, words: str) -> None:
    """Never fails for lack of room: that may be the very thing to note."""
    with suppress(sqlite3.OperationalError), _database() as database:
        database.execute("REPLACE INTO events VALUES (?, ?, ?)", (topic, time.time(), words))


def events() -> list[Event]:
    """The latest of each `Topic`, and of each task's model. The receiver's always comes first."""
    with _database() as database:
        rows = database.execute("SELECT * FROM events ORDER BY topic").fetchall()
    latest = {topic: Event(topic, _local(when), words) for topic, when, words in rows}
    receiver = latest.pop(Topic.RECEIVER, None)
    if receiver is None or not _is_running():
        receiver = Event(Topic.RECEIVER, _local(time.time()), "Off: the node is not running.")
    return [receiver, *latest.values()]


def recent_answers(limit: int = 50) -> list[Answer]:
    """Newest first."""
    with _database() as database:
        rows = database.execute("SELECT * FROM answers ORDER BY time DESC LIMIT ?", (limit,)).fetchall()
    return [
        Answer(_local(when), title, task, images, version, outcome, Delivery(delivery), problem)
        for _, when, title, task, images, version, outcome, delivery, problem in rows
    ]


def was_sent(key: str) -> bool:
    with _database() as database:
        query = "SELECT 1 FROM answers WHERE key = ? AND delivery = ?"
        return database.execute(query, (key, Delivery.SENT)).fetchone() is not None


def add_answer(key: str, title: str, task: str, images: int, version: str, outcome: str) -> None:
    with _database() as database:
        database.execute("DELETE FROM answers WHERE time < ?", (time.time() - KEPT_DAYS * 86400,))
        row = (key, time.time(), title, task, images, version, outcome, Delivery.WAITING, "")
        database.execute("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def set_delivery(key: str, delivery: Delivery, problem: str = "") -> None:
    with _database() as database:
        database.execute(
            "UPDATE answers SET delivery = ?, problem = ? WHERE key = ?", (delivery, problem, key)
        )


def leave_out(key: str) -> None:
    with _database() as database:
        database.execute("REPLACE INTO left_out VALUES (?)", (key,))


def was_left_out(key: str) -> bool:
    with _database() as database:
        return database.execute("SELECT 1 FROM left_out WHERE key = ?", (key,)).fetchone() is not None


def running_lock() -> FileLock:
    """Held while a node receives. Unlike a row, it does not outlast a kill."""
    return FileLock(home("pacs") / "running.lock")


def _is_running() -> bool:
    try:
        with running_lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


def _local(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds).astimezone()


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    file = home("pacs") / "journal.sqlite3"
    with closing(sqlite3.connect(file, timeout=30)) as database, database:
        [stored] = database.execute("PRAGMA user_version").fetchone()
        if stored > FORMAT:
            raise ConferraError(f"{file} was written by a newer Conferra.")
        if not stored:
            database.executescript(_SCHEMA)
        yield database
