"""The one way into the archive, for bytes from any source."""

import json
import sqlite3
from typing import NamedTuple

import numpy as np

from federation.data.tasks import Task
from federation.errors import UnreadableImageError
from federation.node.archive import pictures, table_rows, withdrawal
from federation.node.archive.reading import Frame, Reading, read
from federation.node.archive.records import GONE, Claim, Outcome, Receipt, SourceKind, State
from federation.node.archive.settling import settle
from federation.node.archive.sources import source_id
from federation.node.archive.store import Archive, DiskFullError
from federation.node.archive.tasks import as_stored

WITHDRAWN = Receipt(Outcome.WITHDRAWN, "Its patient has been withdrawn.")
_IDENTIFIERS = ("instance", "series", "study", "accession", "exact_patient", "exact_accession")
#: Mean grey levels by which compression may change a picture.
_MOST_LOSS = 4


class Arrival(NamedTuple):
    """A file, as its source describes it."""

    source: int
    #: A keyed hash of its name, by which it is known even after a withdrawal has erased the name.
    key: str
    name: str = ""
    stamp: str = ""
    claim: Claim = Claim()
    #: Why the source gives it no label or region.
    problem: str = ""
    #: Whether it takes the place of an earlier file of its name. In an export, it is simply another.
    replaces: bool = False

    def for_frames(self, frames: int) -> "Arrival":
        """A finding is in a few frames of a volume, so the file's label fits none in particular."""
        if frames == 1:
            return self
        claim = self.claim._replace(labels=None, boxes=None, crop=None)
        return self._replace(claim=claim, problem=f"It has {frames} frames; a label needs one image.")


def take_in(archive: Archive, task: Task, data: bytes, kind: SourceKind, source_name: str) -> Receipt:
    """Store a file that came over the network. It is on the disk when this returns."""
    try:
        task = as_stored(archive, task)
        reading = read(archive, task, data)
        first = reading.frames[0]
        with archive.transaction():
            source = source_id(archive, task.name, kind, source_name)
            key = archive.keyed("sent", first.columns["instance"] + first.pixels)
            receipt = store(archive, task, Arrival(source, key), reading)
            table_rows.apply_waiting(archive, task, receipt.images)
        return receipt
    except UnreadableImageError as error:
        return Receipt(Outcome.REFUSED, str(error))
    except DiskFullError as error:
        return Receipt(Outcome.DISK_FULL, str(error))


def has_instance(archive: Archive, task: Task, instance_uid: str) -> bool:
    query = "SELECT 1 FROM images WHERE instance = ? AND instance != '' AND +task = ? AND state != ?"
    return bool(archive.db.execute(query, [archive.pseudonyms.uid(instance_uid), task.name, GONE]).fetchone())


def store(archive: Archive, task: Task, arrival: Arrival, reading: Reading | str) -> Receipt:
    """Within a transaction: a file that was read, or the reason why it could not be."""
    frames, tagged = ([], Claim()) if isinstance(reading, str) else reading
    query = "SELECT image FROM files WHERE source = ? AND key = ? AND image IS NOT NULL"
    earlier = [image for [image] in archive.db.execute(query, [arrival.source, arrival.key])]
    patients = [claim.patient.pseudonym for claim in (arrival.claim, tagged) if claim.patient]
    pixels = [frame.pixels for frame in frames]
    if withdrawn := next(filter(archive.is_barred, patients), None):
        withdrawal.bar_pixels(archive, pixels, withdrawn)
        receipt = WITHDRAWN
    elif archive.is_barred(*pixels):
        receipt = WITHDRAWN
    elif isinstance(reading, str):
        receipt = Receipt(Outcome.REFUSED, reading)
    else:
        arrival = arrival.for_frames(len(frames))
        placed = [_place(archive, task, arrival, frame, earlier) for frame in frames]
        outcome = Outcome.STORED if any(is_new for _, is_new in placed) else Outcome.DUPLICATE
        receipt = Receipt(outcome, images=tuple(image for image, _ in placed))
    _file(archive, arrival, tagged, receipt)
    states = {image: settle(archive, task, image) for image in {*earlier, *receipt.images}}
    return receipt._replace(quarantined=any(states[image] == State.QUARANTINED for image in receipt.images))


def describe_again(archive: Archive, task: Task, arrival: Arrival) -> None:
    """Within a transaction: the file is as it was, but its source says something new about it."""
    place = [arrival.source, arrival.key]
    files = archive.db.execute("SELECT image FROM files WHERE source = ? AND key = ?", place).fetchall()
    images = {image for [image] in files} - {None}
    arrival = arrival.for_frames(len(files))
    archive.db.execute(
        """UPDATE files SET claim = ?, problem = iif(image IS NULL, problem, ?), missing = 0
        WHERE source = ? AND key = ? AND name != ''""",
        [arrival.claim.dump(), arrival.problem, *place],
    )
    if arrival.claim.patient and archive.is_barred(arrival.claim.patient.pseudonym):
        withdrawal.erase_latecomers(archive, images, arrival.claim.patient.pseudonym)
    else:
        for image in images:
            settle(archive, task, image)


def _file(archive: Archive, arrival: Arrival, tagged: Claim, receipt: Receipt) -> None:
    place = [arrival.source, arrival.key]
    if not arrival.replaces:
        archive.db.execute(
            """UPDATE OR REPLACE files SET key = key || ' ' || image
            WHERE source = ? AND key = ? AND image NOT IN (SELECT value FROM json_each(?))
            AND image IS NOT NULL""",
            [*place, json.dumps(receipt.images)],
        )
    archive.db.execute("DELETE FROM files WHERE source = ? AND key = ?", place)
    told = [arrival.name, arrival.claim.dump(), tagged.dump(), receipt.reason or arrival.problem]
    archive.db.executemany(
        """INSERT INTO files (source, key, stamp, frame, image, name, claim, tagged, problem)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [
            [*place, arrival.stamp, frame, image, *([""] * len(told) if receipt is WITHDRAWN else told)]
            for frame, image in enumerate(receipt.images or [None])
        ],
    )


def _place(
    archive: Archive, task: Task, arrival: Arrival, frame: Frame, earlier: list[int]
) -> tuple[int, bool]:
    """The frame's image, and whether this file is its first."""
    variant = json.dumps(arrival.claim.crop) if arrival.claim.crop else ""
    query = "SELECT * FROM images WHERE pixels = ? AND task = ?"
    alike = archive.db.execute(query, [frame.pixels, task.name]).fetchall()
    # Failing its own crop, the file has had its box moved, and a person's work goes with it.
    known = next((row for row in alike if row["variant"] == variant), None) or next(
        (row for row in alike if row["id"] in earlier and not _has_other_file(archive, row, arrival)), None
    )
    if known is None:
        if not alike and (same := _same_instance(archive, task, arrival, frame)):
            return same, False
        query = "INSERT INTO images (task, pixels, variant) VALUES (?, ?, ?)"
        image = archive.db.execute(query, [task.name, frame.pixels, variant]).lastrowid or 0
    elif (
        not known["state"] or _has_other_file(archive, known, arrival) or _is_repeat(arrival, known, earlier)
    ):
        _learn_from_copy(archive, known, frame)
        return known["id"], False
    else:
        image = known["id"]
        archive.discard_copy(known["copy"])
    columns, copy, suffix = {**frame.columns, "variant": variant}, frame.copy, frame.suffix
    if known:
        columns |= _text_warning(known, frame)
    if known and known["blackouts"]:
        copy, suffix = pictures.blacked_out(copy, suffix, known["blackouts"]), pictures.SCAN_SUFFIX
        columns["examined"] = ""
    else:
        archive.add_picture(task.name, columns["picture"], frame.picture)
    archive.update(image, columns | {"copy": archive.write_copy(image, copy, suffix)})
    return image, known is None or known["state"] == GONE


def _learn_from_copy(archive: Archive, known: sqlite3.Row, frame: Frame) -> None:
    """A DICOM file says more than the PNG of it that came first."""
    if frame.columns["instance"] and not known["instance"]:
        archive.update(known["id"], {name: frame.columns[name] for name in _IDENTIFIERS})
    archive.update(known["id"], _text_warning(known, frame))


def _text_warning(known: sqlite3.Row, frame: Frame) -> dict[str, str | None]:
    """The text is in the pixels, whichever of their files declares it. A person must see it to accept it."""
    warning = "" if known["blackouts"] else known["burned_in"] or frame.columns["burned_in"]
    columns: dict[str, str | None] = {"burned_in": warning}
    if known["burned_in"] != frame.columns["burned_in"]:
        columns["examined"] = ""
    if warning and not known["burned_in"] and known["decision"] == State.ACCEPTED:
        columns["decision"] = None
    return columns


def _is_repeat(arrival: Arrival, known: sqlite3.Row, earlier: list[int]) -> bool:
    """A frame like another of its file, or a second sending. A file that has changed may have better tags."""
    return not known["state"] or (not arrival.name and known["id"] in earlier)


def _has_other_file(archive: Archive, row: sqlite3.Row, arrival: Arrival) -> bool:
    query = "SELECT 1 FROM files WHERE image = ? AND NOT missing AND NOT (source = ? AND key = ?)"
    return bool(archive.db.execute(query, [row["id"], arrival.source, arrival.key]).fetchone())


def _same_instance(archive: Archive, task: Task, arrival: Arrival, frame: Frame) -> int | None:
    """The same DICOM instance under another compression.

    Some anonymisers give every file one UID, so it must look the same, and within a folder or zip only the
    pixels tell.
    """
    found = archive.db.execute(
        """SELECT * FROM images WHERE instance = ? AND instance != '' AND +task = ? AND frame = ?
        AND state != ? LIMIT 2""",
        [frame.columns["instance"], task.name, frame.columns["frame"], GONE],
    ).fetchall()
    if len(found) != 1 or (arrival.name and found[0]["source"] == arrival.source):
        return None
    same = all(found[0][name] == frame.columns[name] for name in ("exact_patient", "series", "position"))
    return found[0]["id"] if same and _look_alike(archive, found[0], frame) else None


def _look_alike(archive: Archive, known: sqlite3.Row, frame: Frame) -> bool:
    before, now = pictures.picture_of(archive, known), frame.picture
    return before.size == now.size and np.abs(before.ravel() - now.ravel().astype(int)).mean() < _MOST_LOSS
