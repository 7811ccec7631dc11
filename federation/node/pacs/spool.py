"""Images that wait for an answer, and answers that wait for the PACS. Both identify patients.

A folder moves from `arriving` to `reading`, and is deleted once its answer is in `leaving`. Each step is
a rename, so after a kill everything is in one of the three. Names are keyed hashes.
"""

import hmac
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from federation.errors import ConferraError
from federation.home import PARTIAL, home, remove, write_whole
from federation.imaging.limits import MAX_FRAMES
from federation.node.pacs.headers import Header

#: How long a series of radiographs must have been quiet to count as complete.
SINGLE_IMAGE_SECONDS = 1
#: An answer's objects, which are sent in the order of their names.
REPORT_FILE, OVERLAY_FILE = "1-report.dcm", "2-overlay.dcm"
_QUESTION_FILE = "question.json"


class SeriesTooLongError(ConferraError):
    pass


class Question(BaseModel):
    format: Literal[1] = 1
    #: The AE title that was called, from which the answer comes.
    title: str
    task: str
    comes_alone: bool
    #: Of the model that answered it, if one has.
    version: str = ""

    @classmethod
    def of(cls, folder: Path) -> "Question":
        try:
            return cls.model_validate_json((folder / _QUESTION_FILE).read_bytes())
        except ValidationError:
            raise ConferraError(f"{folder} is damaged, or was written by a newer Conferra.") from None


class Spool:
    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._arriving, self._reading, self._leaving = (
            home("pacs", name) for name in ("arriving", "reading", "leaving")
        )
        self._lock = threading.Lock()
        self._opened = time.time()
        for partial in list(home("pacs").rglob(f"{PARTIAL}*")):
            remove(partial)

    def key(self, *parts: object) -> str:
        return hmac.digest(self._secret.encode(), repr(("pacs", parts)).encode(), "sha256")[:16].hex()

    def put(self, title: str, task: str, header: Header, data: bytes) -> None:
        """Returns once the image would outlast a power cut."""
        folder = self._arriving / self.key(title, task, header.series)
        name = f"{self.key(title, task, header.series, header.instance)}.dcm"
        with self._lock:
            if not folder.exists():
                question = Question(title=title, task=task, comes_alone=header.comes_alone)
                _write_folder(folder, question, {name: data})
                return
            if len(os.listdir(folder)) > MAX_FRAMES:  # noqa: PTH208 (a Path for each would be slow)
                raise SeriesTooLongError(f"A series may have {MAX_FRAMES:,} images.")
            write_whole(folder / name, data)
            _sync(folder)

    def complete_series(self, quiet_seconds: float) -> list[Path]:
        """Oldest first. DICOM does not mark the end of a series, so a pause stands for it."""
        with self._lock:
            for folder in _folders(self._arriving):
                pause = SINGLE_IMAGE_SECONDS if Question.of(folder).comes_alone else quiet_seconds
                # A sender that was cut off by a restart gets time to carry on.
                if abs(time.time() - max(folder.stat().st_mtime, self._opened)) >= pause:
                    folder.rename(self._reading / f"{time.time_ns()}-{folder.name}")
        return _folders(self._reading)

    def post(self, key: str, question: Question, objects: Mapping[str, bytes]) -> None:
        _write_folder(self._leaving / key, question, objects)

    def is_unsent(self, key: str) -> bool:
        return (self._leaving / key).exists()

    def unsent(self) -> Iterator[tuple[Path, float]]:
        """Each answer's folder, named by its key, and its age in seconds."""
        for folder in _folders(self._leaving):
            yield folder, time.time() - (folder / _QUESTION_FILE).stat().st_mtime


def objects_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.dcm"))


def discard(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave half a series to be answered."""
    remove(folder.rename(folder.with_name(PARTIAL + folder.name)))


def _folders(parent: Path) -> list[Path]:
    return sorted(folder for folder in parent.iterdir() if not folder.name.startswith("."))


def _write_folder(folder: Path, question: Question, files: Mapping[str, bytes]) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=PARTIAL) as staging:
        for name, data in {_QUESTION_FILE: question.model_dump_json().encode(), **files}.items():
            write_whole(Path(staging, name), data)
        _sync(Path(staging))
        Path(staging).rename(folder)
    _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
