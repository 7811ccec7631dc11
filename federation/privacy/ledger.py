"""What a node has promised and disclosed. Unlike the cache, it cannot be made again."""

import sqlite3
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from federation.errors import ConferraError

FORMAT = 1


class Entry(BaseModel):
    """Stored under its class's name, which is therefore part of the format."""

    model_config = ConfigDict(extra="forbid", ser_json_bytes="hex", val_json_bytes="hex")


Kind = TypeVar("Kind", bound=Entry)


class Ledger:
    def __init__(self, file: Path | None) -> None:
        """With no file it lives in memory, for a simulation."""
        self._db = sqlite3.connect(file or ":memory:", timeout=60)
        if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise ConferraError(f"{file} was written by a newer Conferra.")
        self._db.executescript(
            f"""
            PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; PRAGMA user_version = {FORMAT};
            CREATE TABLE IF NOT EXISTS entries (
                kind TEXT, task TEXT, number INT, fields TEXT, PRIMARY KEY (kind, task, number)
            );
            """
        )

    def transaction(self) -> sqlite3.Connection:
        """Whatever is put inside this context is stored whole or not at all."""
        return self._db

    def get(self, kind: type[Kind], task: str = "", number: int = 0) -> Kind | None:
        query = "SELECT fields FROM entries WHERE kind = ? AND task = ? AND number = ?"
        row = self._db.execute(query, [kind.__name__, task, number]).fetchone()
        return row and kind.model_validate_json(row[0])

    def all(self, kind: type[Kind], task: str) -> dict[int, Kind]:
        query = "SELECT number, fields FROM entries WHERE kind = ? AND task = ? ORDER BY number"
        rows = self._db.execute(query, [kind.__name__, task])
        return {number: kind.model_validate_json(fields) for number, fields in rows}

    def put(self, entry: Entry, task: str = "", number: int = 0) -> None:
        row = [type(entry).__name__, task, number, entry.model_dump_json()]
        self._db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)
