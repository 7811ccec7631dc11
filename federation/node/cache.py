"""Prepared pictures and features, kept by content so that a retraining decodes and computes nothing twice."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from federation.errors import ConferraError
from federation.plan import INPUT_SIZE
from federation.protocol import Problem, RefusalError

#: Raise this when reading or preprocessing changes: everything here can be made again.
FORMAT = 1

_SCHEMA = f"""
DROP TABLE IF EXISTS files; DROP TABLE IF EXISTS pictures; DROP TABLE IF EXISTS features;
CREATE TABLE files (
    source TEXT, path BLOB, stamp TEXT, picture TEXT, patient TEXT, colour INT, synthetic INT, problem TEXT,
    PRIMARY KEY (source, path)
);
CREATE TABLE pictures (picture TEXT PRIMARY KEY, pixels BLOB);
CREATE TABLE features (picture TEXT, backbone TEXT, vector BLOB, PRIMARY KEY (picture, backbone));
PRAGMA user_version = {FORMAT};
"""


#: The source of a task's archived pictures. Any other source is a folder that was read without an archive.
_TASK = "task "
_FOR_ARCHIVE = f"""
CREATE TRIGGER IF NOT EXISTS features_need_a_picture BEFORE INSERT ON features
WHEN NOT EXISTS (SELECT 1 FROM pictures WHERE picture = NEW.picture) BEGIN SELECT RAISE(IGNORE); END;
UPDATE files SET source = '', path = rowid, stamp = '', patient = '', problem = ''
WHERE source != '' AND source NOT LIKE '{_TASK}%';
"""


class FileRecord(NamedTuple):
    #: Size and times of the file when it was read.
    stamp: str
    #: The hash of the prepared picture; empty if there is a problem.
    picture: str = ""
    patient: str = ""
    colour: bool = False
    synthetic: bool = False
    problem: str = ""


def empty_log(db: sqlite3.Connection) -> None:
    """The write-ahead log keeps deleted rows until it is written over."""
    busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise ConferraError("Another program holds the node's database, so erasing is unfinished. Try again.")


class Cache:
    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file, timeout=60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        )
        if self._db.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
            self._db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")

    def files(self, source: str) -> dict[bytes, FileRecord]:
        rows = self._db.execute("SELECT * FROM files WHERE source = ?", [source])
        return {path: FileRecord(*record) for _, path, *record in rows}

    def add_file(self, source: str, path: bytes, record: FileRecord, picture: np.ndarray | None) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [source, path, *record])
            if picture is not None:
                self._db.execute(
                    "INSERT OR IGNORE INTO pictures VALUES (?, ?)", [record.picture, picture.tobytes()]
                )

    def forget(self, source: str, paths: Iterable[bytes]) -> None:
        """Drop files that have left their folder, and whatever no file needs any more."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany(
                "DELETE FROM files WHERE source = ? AND path = ?", [(source, p) for p in paths]
            )
            self._drop_unneeded()

    def serve_archive(self) -> None:
        """Keep no file's name or patient, and no features that a run computes of a picture just erased."""
        before = self._db.total_changes
        self._db.executescript(f"BEGIN IMMEDIATE; {_FOR_ARCHIVE} COMMIT;")
        if self._db.total_changes > before:
            empty_log(self._db)

    def add_pictures(self, task: str, pictures: Mapping[str, np.ndarray]) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._hold(task, pictures)
            self._db.executemany(
                "INSERT OR IGNORE INTO pictures VALUES (?, ?)",
                ((key, picture.tobytes()) for key, picture in pictures.items()),
            )

    def hold_only(self, task: str, keys: set[str], others_too: bool) -> None:
        """Drop the task's other pictures, and perhaps those of no task."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            held = self._keys("files WHERE source = ?", _TASK + task)
            self._hold(task, keys - held)
            before = self._db.total_changes
            self._db.executemany(
                "DELETE FROM files WHERE source = ? AND path = ?",
                [(_TASK + task, key) for key in held - keys],
            )
            if others_too:
                self._db.execute("DELETE FROM files WHERE source = ''")
            if self._db.total_changes > before:
                self._drop_unneeded()

    def picture_keys(self) -> set[str]:
        return self._keys("pictures")

    def erase(self, keys: Collection[str], all_but: bool = False) -> None:
        """Pictures go with their features and scores, and leave nothing in the log."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            among = f"{'NOT IN' if all_but else 'IN'} (SELECT value FROM json_each(?))"
            for table in ("files", "pictures", "features"):
                self._db.execute(f"DELETE FROM {table} WHERE picture {among}", [json.dumps(list(keys))])
        empty_log(self._db)

    def picture(self, key: str) -> np.ndarray:
        row = self._db.execute("SELECT pixels FROM pictures WHERE picture = ?", [key]).fetchone()
        if row is None:
            raise RefusalError(Problem.IMAGES_CHANGED, "An image was erased during the run.")
        return np.frombuffer(bytearray(row[0]), np.uint8).reshape(INPUT_SIZE, INPUT_SIZE, -1)

    def features(self, key: str, backbone: str) -> np.ndarray | None:
        query = "SELECT vector FROM features WHERE picture = ? AND backbone = ?"
        row = self._db.execute(query, [key, backbone]).fetchone()
        return None if row is None else np.frombuffer(bytearray(row[0]), np.float32)

    def add_features(self, keys: Sequence[str], backbone: str, vectors: np.ndarray) -> None:
        rows = [(key, backbone, vector.tobytes()) for key, vector in zip(keys, vectors, strict=True)]
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)

    def _hold(self, task: str, keys: Iterable[str]) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO files (source, path, picture) VALUES (?, ?, ?)",
            [(_TASK + task, key, key) for key in keys],
        )

    def _keys(self, table: str, *values: str) -> set[str]:
        return {key for [key] in self._db.execute(f"SELECT picture FROM {table}", values)}

    def _drop_unneeded(self) -> None:
        for table in ("pictures", "features"):
            self._db.execute(f"DELETE FROM {table} WHERE picture NOT IN (SELECT picture FROM files)")
