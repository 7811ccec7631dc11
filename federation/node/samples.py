"""A training folder as usable samples. What cannot be used is skipped, with its reason."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from federation.data.boxes import Box
from federation.data.folders import Entry, Skipped, list_folder
from federation.data.patients import patient_key
from federation.data.spelling import is_unknown
from federation.data.splits import fold_of
from federation.data.synthetic import is_synthetic
from federation.data.tasks import Task
from federation.data.variables import Values
from federation.errors import ConferraError
from federation.imaging import editing
from federation.imaging.files import read_file
from federation.imaging.reader import read_image
from federation.imaging.scan import Scan
from federation.models.looks import COLOUR_FROM, colourfulness
from federation.models.preprocessing import prepare
from federation.models.suitability import unsuitable
from federation.node.cache import Cache, FileRecord
from federation.node.dicom_variables import TAGGED, tagged_cells
from federation.progress import Progress

DIFFERENT_LABELS = "The same image appears with different labels."
REPEAT = "It repeats another image."


@dataclass(frozen=True)
class Sample:
    entry: Entry
    picture: str
    patient: str
    fold: int
    has_patient_id: bool
    colour: bool
    synthetic: bool
    values: Values = field(default_factory=dict, hash=False)
    boxes: tuple[Box, ...] = ()
    #: Whether `boxes` are all that the image has. If not, it can train a classifier but no detector.
    boxes_known: bool = False
    #: Its number in the node's archive, if it is from there. `patient` is then a pseudonym.
    image: int | None = None

    def as_finding(self, index: int) -> "Sample":
        """This sample in the task's `finding_task(index)`."""
        return replace(self, entry=replace(self.entry, label=int(index in self.entry.findings)))


@dataclass(frozen=True)
class TrainingSet:
    samples: list[Sample]
    skipped: list[Skipped]
    #: What was wrong with images that are used all the same.
    notes: list[Skipped] = field(default_factory=list)

    def report(self, most: int | None = None) -> str:
        lines = [f"{len(self.samples)} images used, {len(self.skipped)} skipped."]
        lines += [f"  {skip.name}: {skip.reason}" for skip in self.skipped[:most]]
        known = Counter(name for sample in self.samples for name in sample.values)
        known.update("boxes" for sample in self.samples if sample.boxes_known)
        if known:
            lines.append(f"Known: {', '.join(f'{name} of {count}' for name, count in known.items())}.")
        if self.notes:
            lines.append(f"Problems in images that are used: {len(self.notes)}.")
            lines += [f"  {note.name}: {note.reason}" for note in self.notes[:most]]
        return "\n".join(lines) + "\n"


def read_folder(folder: Path, task: Task, cache: Cache, progress: Progress) -> TrainingSet:
    listing = list_folder(folder, task)
    # The task is part of the key because it decides the window and what is suitable.
    reading = task.model_dump_json(exclude={"kind", "variables"})
    source = hashlib.sha256(os.fsencode(folder.resolve()) + reading.encode()).hexdigest()
    known = cache.files(source)
    skipped, notes = list(listing.skipped), list(listing.notes)
    found = []
    for done, entry in enumerate(listing.entries):
        progress("Reading images", done, len(listing.entries))
        name = entry.path.relative_to(folder).as_posix()
        record = known.pop(os.fsencode(name), None)
        try:
            stamp = stamp_of(entry.path.stat()) + (f" {entry.crop.corners}" if entry.crop else "")
            if record is None or record.stamp != stamp:
                record, picture = _examine(entry, stamp, task)
                cache.add_file(source, os.fsencode(name), record, picture)
        except OSError as error:
            record = FileRecord("", problem=f"The file cannot be opened: {error.strerror}.")
        if record.problem:
            skipped.append(Skipped(name, record.problem))
        else:
            values, problems = _values(entry, record, task)
            notes += [Skipped(name, problem) for problem in problems]
            found.append(_sample(entry, record, values))
    cache.forget(source, known)

    samples, repeats = without_repeats(found, lambda entry: entry.path.relative_to(folder).as_posix())
    skipped += repeats
    if not samples:
        raise ConferraError(
            f"None of the files in {folder} can be used. The first problem: {skipped[0].reason}"
        )
    unused = {skip.name for skip in skipped}
    return TrainingSet(samples, skipped, [note for note in notes if note.name not in unused])


def stamp_of(status: os.stat_result) -> str:
    """Changes when the file does."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def picture_key(picture: np.ndarray) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()


def without_repeats(
    samples: Iterable[Sample], name_of: Callable[[Entry], str]
) -> tuple[list[Sample], list[Skipped]]:
    """A copy in another fold would be a held-out image that the head has seen."""
    copies: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        copies[sample.picture].append(sample)
    kept, skipped = [], []
    for same in copies.values():
        agree = len({sample.entry.label for sample in same}) == 1
        reason = REPEAT if agree else DIFFERENT_LABELS
        kept += same[:agree]
        skipped += [Skipped(name_of(copy.entry), reason) for copy in same[agree:]]
    return kept, skipped


def read_values(cells: Mapping[str, str], task: Task) -> tuple[Values, dict[str, str]]:
    """By variable name: the values among these cells, and why any other could not be read."""
    values, problems = {}, {}
    for variable in task.variables:
        try:
            if (value := variable.parse(variable.cell_in(cells))) is not None:
                values[variable.name] = value
        except ConferraError as error:
            problems[variable.name] = f"{error} It counts as missing."
    return values, problems


def _examine(entry: Entry, stamp: str, task: Task) -> tuple[FileRecord, np.ndarray | None]:
    try:
        data = read_file(entry.path)
        image = read_image(data)
    except ConferraError as error:
        return FileRecord(stamp, problem=str(error)), None
    if len(image.scans) > 1:
        return FileRecord(stamp, problem=f"It has {len(image.scans)} frames; a label needs one image."), None
    scan = cut(image.scans[0], entry.crop) if entry.crop else image.scans[0]
    picture = prepare(scan, task)
    if reason := unsuitable(scan, picture, task):
        return FileRecord(stamp, problem=f"Cut to its box: {reason}" if entry.crop else reason), None
    colour = bool(colourfulness(picture) >= COLOUR_FROM)
    return FileRecord(stamp, picture_key(picture), image.patient_id, colour, is_synthetic(data)), picture


def cut(scan: Scan, box: Box) -> Scan:
    """As the portal cuts a region that a clinician marks: to whole pixels, with no margin."""
    sides = (scan.width, scan.height) * 2
    left, top, right, bottom = (round(corner * side) for corner, side in zip(box.corners, sides, strict=True))
    left, top = min(left, scan.width - 1), min(top, scan.height - 1)
    return editing.crop(scan, editing.Box(left, top, max(right - left, 1), max(bottom - top, 1)))


def _values(entry: Entry, record: FileRecord, task: Task) -> tuple[Values, list[str]]:
    """The table's values, else those of the file's tags; and why any could not be read."""
    cells = {variable.name: variable.cell_in(entry.variables) for variable in task.variables}
    if lacking := {name for name in TAGGED & cells.keys() if is_unknown(cells[name])}:
        tagged = tagged_cells(entry.path, surely_dicom=bool(record.patient))
        cells |= {name: tagged[name] for name in lacking & tagged.keys()}
    values, problems = read_values(cells, task)
    return values, list(problems.values())


def _sample(entry: Entry, record: FileRecord, values: Values) -> Sample:
    patient_id = patient_key(entry.patient or record.patient)
    patient = patient_id or record.picture
    return Sample(
        entry,
        record.picture,
        patient,
        fold_of(patient),
        bool(patient_id),
        record.colour,
        record.synthetic,
        values,
        entry.boxes or (),
        entry.boxes is not None,
    )
