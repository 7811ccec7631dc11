"""Where images came from, how an import is getting on, and what in a source could not be used."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path

from filelock import FileLock, Timeout

from federation.data.files import Skipped
from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.node.archive.records import GONE, Outcome, Receipt, SourceKind
from federation.node.archive.store import Archive
from federation.progress import Progress, no_progress

_REPORT_SECONDS = 0.5
_UNFINISHED = "It stopped before the end. Import it again to carry on."


@dataclass
class Tally:
    """Files, by what became of them."""

    passed: int = 0
    quarantined: int = 0
    duplicate: int = 0
    refused: int = 0
    withdrawn: int = 0
    unchanged: int = 0

    def summary(self) -> str:
        parts = (
            (self.passed, "passed"),
            (self.quarantined, "quarantined"),
            (self.duplicate, "already in the archive"),
            (self.unchanged, "read before"),
            (self.refused, "unreadable"),
            (self.withdrawn, "of withdrawn patients"),
        )
        return f"Files: {', '.join(f'{count:,} {word}' for count, word in parts if count) or 'none'}."


@dataclass(frozen=True)
class Source:
    id: int
    kind: SourceKind
    name: str
    running: bool
    activity: str
    done: int
    total: int
    #: Why the last import or sync did not finish.
    error: str
    finished: float | None
    tally: Tally


class Job:
    def __init__(self, archive: Archive, source: int, progress: Progress) -> None:
        self.source, self.tally = source, Tally()
        self._archive, self._show, self._reported = archive, progress, 0.0

    @property
    def has_begun(self) -> bool:
        return bool(self._reported)

    def progress(self, activity: str, done: int, total: int) -> None:
        self._show(activity, done, total)
        if done == total or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            self.note(activity=activity, done=done, total=total, error=_UNFINISHED)

    def count(self, receipt: Receipt) -> None:
        stored = "quarantined" if receipt.quarantined else "passed"
        name = stored if receipt.outcome is Outcome.STORED else receipt.outcome
        if name in vars(self.tally):
            vars(self.tally)[name] += 1

    def note(self, **columns: str | float) -> None:
        if self.has_begun:
            columns["tally"] = json.dumps(asdict(self.tally))
        assignments = ", ".join(f"{name} = ?" for name in columns)
        with self._archive.transaction():
            query = f"UPDATE sources SET {assignments} WHERE id = ?"
            self._archive.db.execute(query, [*columns.values(), self.source])


@contextmanager
def importing(
    archive: Archive, task: Task, kind: SourceKind, name: str, progress: Progress = no_progress
) -> Iterator[Job]:
    """Sole use of a source, with progress that other processes can read. It waits for one under way."""
    source = source_id(archive, task.name, kind, name)
    with holding(archive, source, progress):
        [last_error] = archive.db.execute("SELECT error FROM sources WHERE id = ?", [source]).fetchone()
        if last_error == _UNFINISHED:
            archive.sweep()
        job = Job(archive, source, progress)
        try:
            yield job
        except ConferraError as error:
            with suppress(ConferraError):
                if job.has_begun or storable(str(error)) != last_error:
                    job.note(error=storable(str(error)))
            raise
        # A look that found nothing new writes nothing, so that an idle node's disk can rest.
        if job.has_begun or last_error:
            job.note(error="", finished=time.time())


@contextmanager
def holding(archive: Archive, source: int, progress: Progress) -> Iterator[None]:
    lock = _lock(archive, source)
    while not _acquire(lock, _REPORT_SECONDS):
        activity, done, total = archive.db.execute(
            "SELECT activity, done, total FROM sources WHERE id = ?", [source]
        ).fetchone()
        progress(activity or "Reading images", done, max(total, 1))
    try:
        yield
    finally:
        lock.release()


def source_id(archive: Archive, task: str, kind: SourceKind, name: str) -> int:
    """A task has one watched folder, wherever that lies."""
    name = "" if kind is SourceKind.WATCHED else storable(name)
    key = [task, kind, archive.keyed("source", name)]
    query = "SELECT id FROM sources WHERE task = ? AND kind = ? AND place = ?"
    if archive.db.execute(query, key).fetchone() is None:
        with archive.transaction():
            archive.db.execute(
                "INSERT OR IGNORE INTO sources (task, kind, place, name) VALUES (?, ?, ?, ?)", [*key, name]
            )
    return archive.db.execute(query, key).fetchone()[0]


def storable(text: str) -> str:
    """A file's name need not be Unicode."""
    return text.encode(errors="replace").decode()


def scratch_folder(archive: Archive, source: int) -> Path:
    return archive.folder / "scratch" / str(source)


def is_running(archive: Archive, source: int) -> bool:
    lock = _lock(archive, source)
    if is_free := _acquire(lock, 0):
        lock.release()
    return not is_free


def sources_of(archive: Archive, task: str) -> list[Source]:
    query = "SELECT * FROM sources WHERE task = ? AND (name != '' OR error != '') ORDER BY id"
    return [_source(archive, row) for row in archive.db.execute(query, [task]).fetchall()]


def _source(archive: Archive, row: sqlite3.Row) -> Source:
    running = is_running(archive, row["id"])
    return Source(
        row["id"],
        SourceKind(row["kind"]),
        row["name"],
        running,
        row["activity"],
        row["done"],
        row["total"],
        "" if running else row["error"],
        row["finished"],
        Tally(**json.loads(row["tally"])),
    )


def _lock(archive: Archive, source: int) -> FileLock:
    return FileLock(archive.folder / "locks" / str(source))


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True


class Trouble(StrEnum):
    ROW_WITHOUT_IMAGE = "row-without-image"
    #: It has no row, lies outside the class folders, or has a label that the task lacks.
    IMAGE_WITHOUT_LABEL = "image-without-label"
    #: Anything else that is not archived, such as an unreadable file.
    SKIPPED = "skipped"
    #: What is wrong with an image that is used all the same.
    NOTE = "note"


_OF_TASK = "source IN (SELECT id FROM sources WHERE task = :task)"
_LISTED = f"SELECT name, reason FROM troubles WHERE {_OF_TASK} AND kind = :kind"
_TROUBLES = {
    Trouble.ROW_WITHOUT_IMAGE: _LISTED,
    Trouble.IMAGE_WITHOUT_LABEL: f"""SELECT name, problem FROM images
        WHERE task = :task AND state != '{GONE}' AND problem != '' AND frame = 0""",
    Trouble.SKIPPED: f"""SELECT name, problem FROM files
        WHERE image IS NULL AND problem != '' AND NOT missing AND +{_OF_TASK} UNION ALL {_LISTED}""",
    Trouble.NOTE: f"""{_LISTED} UNION ALL SELECT name, value FROM images, json_each(notes)
        WHERE task = :task AND trains AND notes != '[]'""",
}


def problems(archive: Archive, task: str, kind: Trouble, offset: int = 0, limit: int = 50) -> list[Skipped]:
    """A limit of -1 gives all."""
    values = {"task": task, "kind": kind, "limit": limit, "offset": offset}
    return [
        Skipped(*row) for row in archive.db.execute(f"{_TROUBLES[kind]} LIMIT :limit OFFSET :offset", values)
    ]


def count_problems(archive: Archive, task: str, kind: Trouble) -> int:
    query = f"SELECT count(*) FROM ({_TROUBLES[kind]})"
    return archive.db.execute(query, {"task": task, "kind": kind}).fetchone()[0]
