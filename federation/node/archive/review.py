"""What a person decides about images. It outranks folders and tables, and outlasts a re-sync."""

import json
import math
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from typing import Any

from federation.data.boxes import Box
from federation.data.tasks import Task, TaskKind
from federation.data.yolo import MAX_BOXES, MOST_OVERHANG
from federation.errors import ConferraError
from federation.imaging import editing
from federation.models.admission import Check
from federation.node.archive import pictures, withdrawal
from federation.node.archive.records import Claim, State
from federation.node.archive.settling import settle
from federation.node.archive.store import Archive


def accept(archive: Archive, images: Iterable[int], text_seen: bool = False) -> int:
    """Returns how many. One with burned-in text stays as it is, unless the person has seen that text."""
    with archive.transaction():
        safe = [
            each for each in images if text_seen or Check.BURNED_IN_TEXT not in archive.row(each)["checks"]
        ]
        return _decide(archive, safe, State.ACCEPTED)


def reject(archive: Archive, images: Iterable[int]) -> int:
    return _decide(archive, images, State.REJECTED)


def undecide(archive: Archive, images: Iterable[int]) -> int:
    """Back to what the checks say."""
    return _decide(archive, images, None)


def black_out(archive: Archive, image: int, boxes: Sequence[editing.Box]) -> None:
    """Overwrite parts of the archive's copy for good, and accept it."""
    if not 1 <= len(boxes) <= MAX_BOXES:
        raise ConferraError(f"Draw from 1 to {MAX_BOXES} boxes over the text.")
    with archive.transaction():
        row = archive.row(image)
        # They are kept, to be drawn again if the file comes back.
        blackouts = json.dumps([*json.loads(row["blackouts"] or "[]"), *map(astuple, boxes)], default=int)
        copy = pictures.blacked_out(archive.read_copy(row["copy"]), row["copy"], blackouts)
        archive.discard_copy(row["copy"])
        archive.cache.erase([row["picture"]])
        name = archive.write_copy(image, copy, pictures.SCAN_SUFFIX)
        columns = {"copy": name, "blackouts": blackouts, "burned_in": "", "examined": ""}
        _change(archive, row, columns | {"decision": State.ACCEPTED})


def set_label(archive: Archive, images: Iterable[int], label: int | None) -> None:
    """An index, or findings as bits. None takes the person's label back."""
    with archive.transaction():
        for row in map(archive.row, images):
            task = archive.task(row["task"])
            labels = 1 << len(task.labels) if task.kind is TaskKind.SEVERAL_LABELS else len(task.labels)
            if label is not None and not 0 <= label < labels:
                raise ConferraError(f"That is not a label of {task.name}.")
            _claim(archive, row, labels=Claim.of(task, label).labels)


def set_boxes(archive: Archive, image: int, boxes: Sequence[Box] | None) -> None:
    """All of the image's boxes, which also decide its label. None takes the person's boxes back."""
    with archive.transaction():
        row = archive.row(image)
        task = archive.task(row["task"])
        if task.kind is not TaskKind.BOXES:
            raise ConferraError(f"The task {task.name} has no boxes.")
        if boxes is None:
            _claim(archive, row, boxes=None)
            return
        if len(boxes) > MAX_BOXES:
            raise ConferraError(f"An image may have {MAX_BOXES} boxes.")
        if not {box.label for box in boxes} <= {task.labels.index(name) for name in task.abnormal}:
            raise ConferraError(f"A box marks one of: {', '.join(task.abnormal)}.")
        claim = Claim.of(task, _label_for(task, boxes, row["label"]), boxes=map(_within_image, boxes))
        _claim(archive, row, labels=claim.labels, boxes=claim.boxes)


def set_region(archive: Archive, image: int, region: Box | None) -> None:
    """The part to train on, in a task that wants a crop. None takes the person's region back."""
    with archive.transaction():
        row = archive.row(image)
        task = archive.task(row["task"])
        if not task.wants_crop:
            raise ConferraError(f"The task {task.name} reads whole images.")
        _claim(archive, row, crop=Claim.of(task, crop=region and _within_image(region)).crop)


def set_values(archive: Archive, image: int, typed: Mapping[str, str | float | None]) -> None:
    """By variable name. An empty value is missing; one that is as before still follows its table."""
    with archive.transaction():
        row = archive.row(image)
        variables = {variable.name: variable for variable in archive.task(row["task"]).variables}
        if unknown := typed.keys() - variables.keys():
            raise ConferraError(f"The task {row['task']} has no variable {min(unknown)!r}.")
        values = {
            name: variables[name].parse("" if cell is None else str(cell)) for name, cell in typed.items()
        }
        before = json.loads(row["variables"])
        changed = {name: value for name, value in values.items() if value != before.get(name)}
        _claim(archive, row, values={**Claim.load(row["own"]).values, **changed})


def set_table_claim(archive: Archive, task: Task, image: int, claim: Claim | None) -> None:
    """What a label table says. If it names a withdrawn patient, the image is erased."""
    with archive.transaction():
        if claim and claim.patient and archive.is_barred(claim.patient.pseudonym):
            withdrawal.erase_latecomers(archive, {image}, claim.patient.pseudonym)
        else:
            _change(archive, archive.row(image), {"listed": claim and claim.dump()})


def _decide(archive: Archive, images: Iterable[int], decision: State | None) -> int:
    distinct = set(images)
    with archive.transaction():
        for image in distinct:
            _change(archive, archive.row(image), {"decision": decision})
    return len(distinct)


def _claim(archive: Archive, row: sqlite3.Row, **said: Any) -> None:
    _change(archive, row, {"own": Claim.load(row["own"])._replace(**said).dump()})


def _change(archive: Archive, row: sqlite3.Row, columns: Mapping[str, Any]) -> None:
    archive.update(row["id"], columns)
    settle(archive, archive.task(row["task"]), row["id"])


def _label_for(task: Task, boxes: Sequence[Box], label: int | None) -> int:
    if boxes:
        return max(boxes, key=lambda box: (box.label == label, box.width * box.height)).label
    normal = [index for index, name in enumerate(task.labels) if name not in task.abnormal]
    if label is not None and label in normal:
        return label
    if len(normal) != 1:
        raise ConferraError(f"The task has {len(normal)} labels for an image with no box. Choose its label.")
    return normal[0]


def _within_image(box: Box) -> Box:
    has_size = all(map(math.isfinite, box)) and box.width > 0 and box.height > 0
    overhang = max(max(-corner, corner - 1) for corner in box.corners)
    if not (has_size and 0 < box.x < 1 and 0 < box.y < 1 and overhang <= MOST_OVERHANG):
        raise ConferraError("A box needs a width and a height, and must lie within the image.")
    return box.clipped() if overhang > 0 else box
