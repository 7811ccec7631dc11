"""Taking a patient out of every task, and off the disk, for good."""

import json
import posixpath
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from federation.errors import ConferraError
from federation.home import home, remove
from federation.node.archive import table_rows
from federation.node.archive.sources import is_running, scratch_folder
from federation.node.archive.store import Archive
from federation.node.cache import empty_log

_AMONG = "IN (SELECT value FROM json_each(?))"


class Run(NamedTuple):
    task: str
    number: int
    hub: str
    time: float


@dataclass(frozen=True)
class Withdrawal:
    #: The pseudonym.
    patient: str
    images: int
    #: What these have sent cannot be taken back.
    runs: list[Run]
    #: None in a preview.
    time: float | None = None


def preview(archive: Archive, typed: str) -> Withdrawal:
    """What withdrawing this patient id or pseudonym would remove."""
    names = _names(archive, typed)
    images = _images_of(archive, names)
    return Withdrawal(names[0], len(images), _runs_that_used(archive, images))


def withdraw(archive: Archive, typed: str) -> Withdrawal:
    """A patient with no images is barred all the same. Repeating it finishes one that was cut short."""
    with archive.transaction():
        names = _names(archive, typed)
        done = _erase(archive, _images_of(archive, names), names)
        # Pictures of earlier crops and of interrupted imports have no row that would lead to them.
        kept = archive.db.execute("SELECT picture FROM images WHERE picture IS NOT NULL")
        archive.cache.erase({picture for [picture] in kept}, all_but=True)
    clear_traces(archive)
    return done


def erase_latecomers(archive: Archive, images: Collection[int], patient: str) -> None:
    """Within a transaction: images that only now turn out to be a withdrawn patient's."""
    images = _in_every_task(archive, images)
    query = f"SELECT picture FROM images WHERE id {_AMONG}"
    pictures = [picture for [picture] in archive.db.execute(query, [json.dumps(list(images))])]
    _erase(archive, images, [patient])
    archive.erase_pictures(pictures)


def bar_pixels(archive: Archive, pixels: list[str], patient: str) -> None:
    """Within a transaction: those of a withdrawn patient's file. A copy with no id may have come first."""
    query = f"SELECT id FROM images WHERE pixels {_AMONG}"
    if images := [image for [image] in archive.db.execute(query, [json.dumps(pixels)])]:
        erase_latecomers(archive, images, patient)
    _bar(archive, pixels)


def is_withdrawn(archive: Archive, patient_id: str) -> bool:
    return archive.is_barred(archive.pseudonyms.patient(patient_id))


def past(archive: Archive) -> list[Withdrawal]:
    """The latest first."""
    rows = archive.db.execute("SELECT patient, images, runs, time FROM withdrawals ORDER BY time DESC")
    return [Withdrawal(name, images, _load_runs(runs), when) for name, images, runs, when in rows]


def clear_traces(archive: Archive) -> None:
    """What killed processes left behind, and the deleted rows in the database's log."""
    archive.sweep()
    for [source] in archive.db.execute("SELECT id FROM sources").fetchall():
        if scratch_folder(archive, source).exists() and not is_running(archive, source):
            remove(scratch_folder(archive, source))
    empty_log(archive.db)


def _names(archive: Archive, typed: str) -> list[str]:
    """The patient's pseudonyms: that of what was typed, then those of their other ids."""
    hashed, as_typed = archive.pseudonyms.patient(typed), typed.strip().lower()
    if not hashed:
        raise ConferraError("Give the patient's id or pseudonym.")
    names = [hashed]
    if re.fullmatch(r"[0-9a-f]{16}", as_typed):
        is_pseudonym = _images_of(archive, [as_typed]) or archive.is_barred(as_typed)
        names = [as_typed] if is_pseudonym else [hashed, as_typed]
    # An id that stands beside several others, such as ANONYMOUS in every file's tags, is nobody's own.
    return names + [alias for alias in _aliases(archive, names[0]) if _aliases(archive, alias) == names[:1]]


def _aliases(archive: Archive, patient: str) -> list[str]:
    query = "SELECT DISTINCT alias FROM patients WHERE patient = ? AND alias NOT IN ('', patient)"
    return [alias for [alias] in archive.db.execute(query, [patient])]


def _images_of(archive: Archive, names: list[str]) -> set[int]:
    query = f"SELECT image FROM patients WHERE patient {_AMONG}"
    return _in_every_task(archive, [image for [image] in archive.db.execute(query, [json.dumps(names)])])


def _in_every_task(archive: Archive, images: Collection[int]) -> set[int]:
    """Another task may hold the same image with no id."""
    query = f"SELECT id FROM images WHERE pixels IN (SELECT pixels FROM images WHERE id {_AMONG})"
    return {image for [image] in archive.db.execute(query, [json.dumps(list(images))])}


def _bar(archive: Archive, names: list[str]) -> None:
    archive.db.executemany("INSERT OR IGNORE INTO barred VALUES (?)", [[name] for name in names])


def _runs_that_used(archive: Archive, images: Collection[int]) -> list[Run]:
    rows = archive.db.execute("SELECT task, number, hub, time, images FROM runs ORDER BY time")
    return [Run(*run) for *run, used in rows if np.isin(np.frombuffer(used, "<i8"), list(images)).any()]


def _erase(archive: Archive, images: Collection[int], names: list[str]) -> Withdrawal:
    db, ids = archive.db, [json.dumps(list(images))]
    done = _record(archive, Withdrawal(names[0], len(images), _runs_that_used(archive, images)))
    _bar(archive, names)
    db.execute(f"INSERT OR IGNORE INTO barred SELECT pixels FROM images WHERE id {_AMONG}", ids)
    table_rows.forget(archive, images, names)
    # An unreadable file has no image, but its name may be the patient's too.
    theirs = f"image {_AMONG} OR image IS NULL AND json_extract(nullif(claim, ''), '$[4][0]') {_AMONG}"
    values = [*ids, json.dumps(names)]
    query = f"SELECT DISTINCT source, name FROM files WHERE name != '' AND ({theirs})"
    files = db.execute(query, values).fetchall()
    for source, name in files:
        db.execute(
            "DELETE FROM troubles WHERE source = ? AND (name = ? OR instr(reason, ?))",
            [source, name, posixpath.basename(name)],
        )
    db.execute(
        f"UPDATE files SET image = NULL, name = '', claim = '', tagged = '', problem = '' WHERE {theirs}",
        values,
    )
    # An export of one patient is often named after them.
    db.executemany(
        """UPDATE sources SET name = '(withdrawn)', error = '' WHERE id = ?1 AND kind IN ('folder', 'zip')
        AND NOT EXISTS (SELECT 1 FROM files WHERE source = ?1 AND image IS NOT NULL)""",
        [[source] for source in {source for source, _ in files}],
    )
    db.execute(f"DELETE FROM patients WHERE image {_AMONG}", ids)
    for [copy] in db.execute(f"DELETE FROM images WHERE id {_AMONG} RETURNING copy", ids).fetchall():
        archive.discard_copy(copy)
    # They name files, and the next run writes them again.
    for report in home("node", "reports").iterdir():
        remove(report)
    return done


def _record(archive: Archive, now: Withdrawal) -> Withdrawal:
    query = "SELECT images, runs, time FROM withdrawals WHERE patient = ?"
    images, runs, when = archive.db.execute(query, [now.patient]).fetchone() or (0, "[]", time.time())
    runs = list(dict.fromkeys([*_load_runs(runs), *now.runs]))
    row = [now.patient, when, images + now.images, json.dumps(runs)]
    archive.db.execute("REPLACE INTO withdrawals VALUES (?, ?, ?, ?)", row)
    return replace(now, images=images + now.images, runs=runs, time=when)


def _load_runs(stored: str) -> list[Run]:
    return [Run(*run) for run in json.loads(stored)]
