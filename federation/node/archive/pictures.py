"""An archived image's pixels, and the examination of the picture that a network would see."""

import hashlib
import json
import sqlite3
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from federation.data.boxes import Box
from federation.data.tasks import Task
from federation.imaging import editing
from federation.imaging.display import to_png
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.imaging.storage import dump_scan, load_scan
from federation.models import admission
from federation.models.looks import COLOUR_FROM, colourfulness
from federation.models.preprocessing import prepare
from federation.node import cache
from federation.node.archive.records import WHOLE_IMAGE, crop_of
from federation.node.archive.store import Archive
from federation.node.samples import cut, picture_key
from federation.protocol import RefusalError

#: Of a copy that is no file's own: one frame of many, or an image with parts blacked out.
SCAN_SUFFIX = ".scan"


class Examined(NamedTuple):
    picture: np.ndarray
    columns: dict[str, Any]


def scan(archive: Archive, image: int) -> Scan:
    return scan_of(archive, archive.row(image))


def scan_of(archive: Archive, row: sqlite3.Row) -> Scan:
    return _decode(archive.read_copy(row["copy"]), row["copy"])


def thumbnail(archive: Archive, image: int) -> bytes:
    return to_png(picture_of(archive, archive.row(image)))


def picture_of(archive: Archive, row: sqlite3.Row) -> np.ndarray:
    """What a network sees."""
    try:
        return archive.cache.picture(row["picture"]).squeeze()
    except RefusalError:
        return examine(scan_of(archive, row), archive.task(row["task"]), crop_of(row), "").picture


def blacked_out(copy: bytes, name: str, blackouts: str) -> bytes:
    boxes = [editing.Box(*box) for box in json.loads(blackouts)]
    return dump_scan(editing.black_out(_decode(copy, name), boxes))


def examine(whole: Scan, task: Task, crop: Box | None, burned_in: str) -> Examined:
    part = whole if crop in (None, WHOLE_IMAGE) else cut(whole, crop or WHOLE_IMAGE)
    picture = prepare(part, task)
    found = admission.examine(part, picture, task, burned_in)
    columns = {
        "examined": examination_key(task, crop),
        "picture": picture_key(picture),
        "colour": bool(colourfulness(picture) >= COLOUR_FROM),
        "concerns": json.dumps([(concern.check, concern.reason) for concern in found.concerns]),
        "measures": json.dumps({name: round(value, 4) for name, value in found.measures.items()}),
    }
    return Examined(picture, columns)


def examination_key(task: Task, crop: Box | None) -> str:
    return rules_of(task) + (f" {crop[1:]}" if crop else "")


@lru_cache(maxsize=64)
def rules_of(task: Task) -> str:
    """Changes when a task's images must be looked at again."""
    rules = f"{cache.FORMAT} {admission.rules_key(task)} {task.model_dump_json(exclude={'title'})}"
    return hashlib.sha256(rules.encode()).hexdigest()[:12]


def _decode(copy: bytes, name: str) -> Scan:
    return load_scan(copy) if name.endswith(SCAN_SUFFIX) else read_image(copy).scans[0]
