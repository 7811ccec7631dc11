"""What a training folder says about each of its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from federation.data.boxes import Box
from federation.data.files import Skipped


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    #: An index into the task's labels. In a several-labels task, the findings as bits: bit 0 is label 0.
    label: int
    #: Empty if the folder does not say.
    patient: str = ""
    #: The table's other columns, under lower-case headings with underscores.
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: Indices into the labels of a several-labels task.
    findings: frozenset[int] = frozenset()
    #: All of the image's boxes, or None if they are not known.
    boxes: tuple[Box, ...] | None = None
    #: The part to train on, in a task that wants a crop.
    crop: Box | None = None


@dataclass(frozen=True, slots=True)
class Unready:
    """A file that cannot train until a person labels it or, in a task that wants a crop, marks its region."""

    path: Path
    reason: str
    #: As in an Entry. It is known if only the region is lacking.
    label: int | None = None
    patient: str = ""
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Listing:
    #: Sorted by relative path.
    entries: list[Entry]
    skipped: list[Skipped]
    #: What was wrong with files that are used all the same.
    notes: list[Skipped] = field(default_factory=list)
    #: The skipped files that can be read, which may or may not be images.
    unready: list[Unready] = field(default_factory=list)
    #: The skipped rows that name no file of the folder.
    unmatched: list[Skipped] = field(default_factory=list)
