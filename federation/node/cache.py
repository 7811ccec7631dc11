"""Prepared pictures and features, kept by content so that a retraining decodes and computes nothing twice."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from federation.models.preprocessing import INPUT_SIZE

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


class FileRecord(NamedTuple):
    #: Size and times of the file when it was read.
    stamp: str
    #: The hash of the prepared picture; empty if there is a problem.
    picture: str = ""
    patient: str = ""
    colour: bool = False
    synthetic: bool = False
    problem: str = ""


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
            self._db.execute("DELETE FROM pictures WHERE picture NOT IN (SELECT picture FROM files)")
            self._db.execute("DELETE FROM features WHERE picture NOT IN (SELECT picture FROM files)")

    def picture(self, key: str) -> np.ndarray:
        [pixels] = self._db.execute("SELECT pixels FROM pictures WHERE picture = ?", [key]).fetchone()
        return np.frombuffer(bytearray(pixels), np.uint8).reshape(INPUT_SIZE, INPUT_SIZE, -1)

    def features(self, key: str, backbone: str) -> np.ndarray | None:
        query = "SELECT vector FROM features WHERE picture = ? AND backbone = ?"
        row = self._db.execute(query, [key, backbone]).fetchone()
        return None if row is None else np.frombuffer(bytearray(row[0]), np.float32)

    def add_features(self, keys: Sequence[str], backbone: str, vectors: np.ndarray) -> None:
        rows = [(key, backbone, vector.tobytes()) for key, vector in zip(keys, vectors, strict=True)]
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)
