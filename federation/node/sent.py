"""The log of everything that leaves for the hub. An entry is written first, so it may be of a failed try."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from federation.home import is_disk_full
from federation.node.record import record
from federation.protocol import Enrolment, Heartbeat, Problem, Work

#: Older ones are dropped. A round of a masked run makes six.
MOST_ENTRIES = 200_000

Shapes = dict[str, list[int]]


class Kind(StrEnum):
    ENROLMENT = "enrolment"
    UPDATE = "update"
    FAILURE = "failure"
    HEARTBEAT = "heartbeat"
    REQUEST = "request"


class Contents(BaseModel):
    """What is in a file for the hub."""

    stage: str
    #: Under a mask, those of the update that it hides.
    tensors: Shapes
    digest: str
    #: The hospital's own, as JSON, if it may disclose them.
    figures: str = ""

    @staticmethod
    def file_beside(update: Path) -> Path:
        return update.with_suffix(".contents")


class Sent(BaseModel):
    id: int = 0
    at: datetime
    hub: str
    kind: Kind
    summary: str
    run: int | None = None
    task: str = ""
    round: int | None = None
    phase: str = ""
    #: None for anything but a hospital's update, such as the keys and shares that go with masks.
    masked: bool | None = None
    bytes: int = 0
    digest: str = ""
    tensors: Shapes = {}
    #: The words and figures that the hub could read.
    details: dict[str, Any] = {}
    #: The same thing on the same day is one entry.
    times: int = 1
    last: datetime | None = None


_STAGES = {
    "plain": ("An update that the hub can read", False),
    "mask": ("A masked update", True),
    "offer": ("Keys for masking, and the numbers of earlier image sets", None),
    "reveal": ("Shares of keys, which unmask the total", None),
}


class SentLog:
    def __init__(self, hub: str) -> None:
        self._hub = hub

    def enrolment(self, enrolment: Enrolment) -> None:
        summary = "The join code, this node's credential and its public keys"
        self._write(Kind.ENROLMENT, summary, details={"keys": enrolment.keys.model_dump()})

    def heartbeat(self, heartbeat: Heartbeat) -> None:
        summary = "The tasks, counts and decisions listed, and what the node is doing"
        self._write(Kind.HEARTBEAT, summary, details=heartbeat.model_dump(exclude={"activity", "percent"}))

    def request(self, path: str) -> None:
        """For a call that carries nothing but the credential."""
        what = "a run's instructions or weights" if path.startswith("assignments/") else path
        self._write(Kind.REQUEST, f"A request for {what}")

    def failure(self, work: Work, problem: Problem) -> None:
        self._write(Kind.FAILURE, str(problem), **_about(work))

    def update(self, work: Work, contents: Contents, size: int) -> None:
        summary, masked = _STAGES[contents.stage]
        self._write(
            Kind.UPDATE,
            summary,
            masked=masked,
            bytes=size,
            digest=contents.digest,
            tensors=contents.tensors,
            details={"figures": json.loads(contents.figures)} if contents.figures else {},
            **_about(work),
        )

    def _write(self, kind: Kind, summary: str, **fields: Any) -> None:
        entry = Sent(at=datetime.now(UTC), hub=self._hub, kind=kind, summary=summary, **fields)
        sameness = _digest(f"{entry.at.date()} {entry.model_dump_json(exclude={'at'})}")
        try:
            _store(entry, sameness)
        except sqlite3.Error as error:
            # A full disk must not silence the heartbeats that tell of it, if the log has their like.
            known = record().execute("SELECT 1 FROM sent WHERE sameness = ?", [sameness]).fetchone()
            if not (known and is_disk_full(error)):
                raise


def _about(work: Work) -> Mapping[str, Any]:
    return {"run": work.run, "task": work.plan.task.name, "round": work.round, "phase": work.phase}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _store(entry: Sent, sameness: str) -> None:
    shapes, now = json.dumps(entry.tensors), entry.at.isoformat()
    with record() as db:
        if db.execute(
            "UPDATE sent SET times = times + 1, last = ? WHERE sameness = ?", [now, sameness]
        ).rowcount:
            return
        # A network's hundreds of names are the same in every round.
        db.execute("INSERT OR IGNORE INTO layouts VALUES (?, ?)", [layout := _digest(shapes), shapes])
        row = [sameness, entry.run, entry.model_dump_json(exclude={"tensors"}), layout, now]
        newest = db.execute("INSERT INTO sent VALUES (NULL, ?, ?, ?, ?, 1, ?)", row).lastrowid
        db.execute("DELETE FROM sent WHERE id <= ? - ?", [newest, MOST_ENTRIES])


def page(before: int | None = None, limit: int = 50, run: int | None = None) -> list[Sent]:
    """Newest first. The last entry's id, as `before`, gives the next page."""
    return list(_select(run, "id < ? ORDER BY id DESC LIMIT ?", [before or 2**63 - 1, limit]))


def export(run: int | None = None) -> Iterator[str]:
    """JSON lines, oldest first."""
    return (f"{entry.model_dump_json()}\n" for entry in _select(run, "1 ORDER BY id", []))


def _select(run: int | None, rest: str, values: Sequence[int]) -> Iterator[Sent]:
    of_run, runs = ("", []) if run is None else ("run = ? AND", [run])
    query = f"SELECT * FROM sent JOIN layouts ON layout = digest WHERE {of_run} {rest}"
    for row in record().execute(query, [*runs, *values]):
        stored = {name: row[name] for name in ("id", "times", "last")}
        yield Sent(**json.loads(row["fields"]) | stored | {"tensors": json.loads(row["shapes"])})
