"""The images that a run may use, and the record of those that it did."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from federation.data.entries import Entry
from federation.data.files import Skipped
from federation.data.findings import from_bits
from federation.data.tasks import Task, TaskKind
from federation.errors import ConferraError
from federation.node.archive import folders
from federation.node.archive.records import GONE, Image, SourceKind, State, boxes_of, crop_of
from federation.node.archive.sources import Trouble, holding, problems, source_id
from federation.node.archive.store import Archive
from federation.node.archive.tasks import definition_lock, register, settle_each
from federation.node.samples import REPEAT, Sample, TrainingSet, without_repeats
from federation.node.state import NodeState, open_ledger
from federation.privacy.salt import salt_of
from federation.progress import Progress
from federation.protocol import Problem, RefusalError

_IMAGE_NUMBER = np.dtype("<i8")


def training_set(archive: Archive, task: Task, folder: Path | None, progress: Progress) -> TrainingSet:
    """At the start of a run, with the hub's task and the task's watched folder."""
    _check_ledger(archive)
    with definition_lock(archive, task.name):
        register(archive, task, progress)
        folders.sync(archive, task, folder, progress)
        with holding(archive, source := source_id(archive, task.name, SourceKind.WATCHED, ""), progress):
            _erase_departed(archive, task, source)
        # An import that was under way has gone on under the earlier protocol.
        register(archive, task, progress)
        _tidy_cache(archive, task)
        fill_cache(archive, task, progress)
        samples, repeats = without_repeats(_trainable(archive, task), lambda entry: str(entry.path))
        skipped = unused(archive, task) + repeats
    if not samples:
        first = f" The first problem: {skipped[0].reason}" if skipped else ""
        raise ConferraError(
            f"No image of {task.name} has both a label and passed its checks.{first} "
            f"Its labels are: {', '.join(task.labels)}."
        )
    return TrainingSet(samples, skipped, problems(archive, task.name, Trouble.NOTE, limit=-1))


def samples_of(archive: Archive, task: Task) -> list[Sample]:
    """As things stand, without a look at the folder."""
    return without_repeats(_trainable(archive, task), lambda entry: str(entry.path))[0]


def unused(archive: Archive, task: Task, limit: int = -1) -> list[Skipped]:
    """Whatever does not train, and why. A limit applies to each kind."""
    waiting = archive.db.execute(
        """SELECT * FROM images WHERE task = ? AND NOT trains AND state != ?
        ORDER BY state != 'quarantined', id LIMIT ?""",
        [task.name, GONE, limit],
    ).fetchall()
    repeats = archive.db.execute(
        """SELECT files.name FROM images JOIN files ON files.image = images.id
        WHERE task = ? AND NOT missing AND files.name NOT IN ('', images.name) AND files.frame = 0 LIMIT ?""",
        [task.name, limit],
    ).fetchall()
    return [
        *problems(archive, task.name, Trouble.SKIPPED, limit=limit),
        *problems(archive, task.name, Trouble.ROW_WITHOUT_IMAGE, limit=limit),
        *(Skipped(_name(row), why_unused(Image.of(row))) for row in waiting),
        *(Skipped(name, REPEAT) for [name] in repeats),
    ]


def why_unused(image: Image) -> str:
    if image.state is State.REJECTED:
        return "A person rejected it."
    if image.state is State.QUARANTINED:
        return f"Quarantined. {' '.join(concern.reason for concern in image.concerns)}"
    return image.problem or ("It has no label." if image.label is None else "It has no region to cut to.")


def still_here(archive: Archive, samples: Sequence[Sample]) -> list[Sample]:
    """Without the patients who have been withdrawn since the run began."""
    withdrawn = _withdrawn_among(archive, (sample.image or 0 for sample in samples))
    return [sample for sample in samples if sample.image not in withdrawn]


def record_use(archive: Archive, task: str, run: int, hub: str, samples: Sequence[Sample]) -> None:
    """Before an answer that was computed from these samples is sent."""
    images = {sample.image for sample in samples if sample.image}
    with archive.transaction():
        if _withdrawn_among(archive, images):
            raise RefusalError(Problem.IMAGES_CHANGED, "A patient was withdrawn during the run.")
        if not images <= (known := used_by(archive, task, run, hub)):
            archive.db.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET images = excluded.images",
                [task, hub, run, time.time(), np.array(sorted(images | known), _IMAGE_NUMBER).tobytes()],
            )


def lost_images(archive: Archive, task: str, run: int, hub: str) -> bool:
    """Whether an image that the run has used has been withdrawn."""
    return bool(_withdrawn_among(archive, used_by(archive, task, run, hub)))


def used_by(archive: Archive, task: str, run: int, hub: str) -> set[int]:
    query = "SELECT images FROM runs WHERE task = ? AND hub = ? AND number = ?"
    row = archive.db.execute(query, [task, hub, run]).fetchone()
    return set(np.frombuffer(row[0], _IMAGE_NUMBER).tolist()) if row else set()


def _withdrawn_among(archive: Archive, images: Iterable[int]) -> set[int]:
    """Nothing else deletes an image's row."""
    query = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM images)"
    return {image for [image] in archive.db.execute(query, [json.dumps(list(images))])}


def _check_ledger(archive: Archive) -> None:
    ledger = open_ledger()
    with ledger.transaction():
        if salt_of(ledger, archive.salt) != archive.salt:
            raise ConferraError(
                "The archive was made with another ledger, so this one would not recognise its patients. "
                "Restore the archive and ledger.sqlite3 from the same backup."
            )


def _erase_departed(archive: Archive, task: Task, source: int) -> None:
    """The row stays, with a person's work for the file's return, and so that a withdrawal finds its runs."""
    with archive.transaction():
        archive.db.execute("DELETE FROM files WHERE source = ? AND missing", [source])
        departed = "task = ? AND state = ? AND copy IS NOT NULL"
        for [copy] in archive.db.execute(f"SELECT copy FROM images WHERE {departed}", [task.name, GONE]):
            archive.discard_copy(copy)
        archive.db.execute(
            f"""UPDATE images SET copy = NULL, picture = NULL, name = '', problem = '', variables = '{{}}'
            WHERE {departed}""",
            [task.name, GONE],
        )


def fill_cache(archive: Archive, task: Task, progress: Progress) -> None:
    """With the task's pictures, even if someone has deleted it."""
    with archive.transaction():
        cached = archive.cache.picture_keys()
        stale = [image for image, picture in _pictures(archive, task).items() if picture not in cached]
        archive.db.executemany("UPDATE images SET examined = '' WHERE id = ?", [[image] for image in stale])
    settle_each(archive, task, stale, progress)


def _tidy_cache(archive: Archive, task: Task) -> None:
    """Only as a run begins, since one under way needs the pictures that it began with."""
    state = NodeState.stored()
    awaited = {name for name, folder in state.folders.items() if folder} if state else set()
    with archive.transaction():
        query = "SELECT task FROM sources WHERE kind = 'watched' AND signature != ''"
        # Pictures from before the archive wait, with their scores, until every folder has been read.
        all_read = awaited <= {name for [name] in archive.db.execute(query)}
        archive.cache.hold_only(task.name, set(_pictures(archive, task).values()), all_read)


def _pictures(archive: Archive, task: Task) -> dict[int, str]:
    query = "SELECT id, picture FROM images WHERE task = ? AND state != ?"
    return dict(map(tuple, archive.db.execute(query, [task.name, GONE])))


def _trainable(archive: Archive, task: Task) -> list[Sample]:
    rows = archive.db.execute(
        """SELECT id, name, label, boxes, crop, picture, patient, fold, has_patient_id, colour, synthetic,
        variables FROM images WHERE task = ? AND trains ORDER BY name, id""",
        [task.name],
    )
    return [_sample(task, row) for row in rows]


def _sample(task: Task, row: sqlite3.Row) -> Sample:
    findings = from_bits(row["label"]) if task.kind is TaskKind.SEVERAL_LABELS else frozenset()
    boxes = boxes_of(row)
    return Sample(
        Entry(Path(_name(row)), row["label"], findings=findings, boxes=boxes, crop=crop_of(row)),
        row["picture"],
        row["patient"],
        row["fold"],
        bool(row["has_patient_id"]),
        bool(row["colour"]),
        bool(row["synthetic"]),
        json.loads(row["variables"]),
        boxes or (),
        boxes is not None,
        row["id"],
    )


def _name(row: sqlite3.Row) -> str:
    return row["name"] or f"image {row['id']}"
