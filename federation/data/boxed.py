"""Joins a folder's labelled files with their box files."""

from dataclasses import replace
from pathlib import Path

from federation.data.boxes import Box
from federation.data.entries import Entry, Listing, Unready
from federation.data.files import Skipped
from federation.data.tasks import Task
from federation.data.yolo import BoxFiles
from federation.errors import ConferraError


def label_from_boxes(files: BoxFiles, name: str, task: Task) -> int:
    """For an image that nothing else labels: the class of its largest box."""
    if (boxes := files.read(name)) is None:
        # It may as well be one that nobody has looked at yet.
        raise ConferraError("It has no box file. If it shows no finding, give it an empty one.")
    if boxes:
        return _largest(boxes).label
    normal = [index for index, label in enumerate(task.labels) if label not in task.abnormal]
    if len(normal) != 1:
        raise ConferraError(
            f"It has no box, and the task has {len(normal)} normal labels. Label it in a table."
        )
    return normal[0]


def with_boxes(listing: Listing, files: BoxFiles, folder: Path, task: Task) -> Listing:
    entries, skipped, notes = [], list(listing.skipped), list(listing.notes)
    unready = list(listing.unready)
    for entry in listing.entries:
        name = entry.path.relative_to(folder).as_posix()
        try:
            boxes = files.read(name)
            entries.append(_cropped(entry, boxes) if task.wants_crop else _boxed(entry, boxes, task))
            if task.wants_crop and boxes and len(boxes) > 1:
                notes.append(Skipped(name, f"It has {len(boxes)} boxes, and is cut to the largest."))
        except ConferraError as error:
            if task.wants_crop:
                skipped.append(Skipped(name, str(error)))
                unready.append(Unready(entry.path, str(error), entry.label, entry.patient, entry.variables))
            else:
                entries.append(entry)
                notes.append(Skipped(name, f"{error} The image trains no detector."))
    return Listing(entries, skipped, notes, unready, listing.unmatched)


def _boxed(entry: Entry, boxes: tuple[Box, ...] | None, task: Task) -> Entry:
    label = task.labels[entry.label]
    if label not in task.abnormal and boxes:
        raise ConferraError(f"It is labelled {label!r} but has a box.")
    if label in task.abnormal and all(box.label != entry.label for box in boxes or ()):
        raise ConferraError(f"It is labelled {label!r} but has no box of that class.")
    return replace(entry, boxes=boxes or ())


def _cropped(entry: Entry, boxes: tuple[Box, ...] | None) -> Entry:
    if not boxes:
        # A whole slice among crops would teach the model to tell slices from crops.
        raise ConferraError(
            "It has no box to cut to, though other images have. If it is a crop, give it '0 0.5 0.5 1 1'."
        )
    return replace(entry, crop=_largest(boxes))


def _largest(boxes: tuple[Box, ...]) -> Box:
    return max(boxes, key=lambda box: (box.width * box.height, box))
