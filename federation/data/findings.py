"""The findings of a several-labels task, read from a list in one cell or from a column for each."""

import re
from collections.abc import Iterable, Mapping, Sequence

from federation.data.spelling import FINDING_SEPARATORS, NO_FINDING, label_key, means_no_finding, yes_or_no
from federation.data.tables import Row
from federation.data.tasks import Task, TaskKind
from federation.errors import ConferraError

_TICKS = {"x", "\u2713", "\u2714"}


def findings_of(task: Task) -> Sequence[str]:
    """The labels of a several-labels task, and none of any other."""
    return task.labels if task.kind is TaskKind.SEVERAL_LABELS else ()


def as_bits(findings: Iterable[int]) -> int:
    return sum(1 << index for index in set(findings))


def from_bits(bits: int) -> frozenset[int]:
    return frozenset(index for index in range(bits.bit_length()) if bits >> index & 1)


def findings_cell(findings: Iterable[int], task: Task) -> str:
    return "|".join(task.labels[index] for index in sorted(findings)) or NO_FINDING


def listed_in(cell: str) -> list[str]:
    parts = (part.strip().strip("[]'\" ") for part in re.split(f"[{FINDING_SEPARATORS}]", cell))
    return [part for part in parts if part]


def index_of(name: str, task: Task) -> int | None:
    """Of a label in a cell, which may end with a full stop."""
    exact = task.label_index(name)
    return task.label_index(name.rstrip(".")) if exact is None else exact


def parse_findings(cell: str, task: Task) -> frozenset[int]:
    """From "Effusion|Mass", "['effusion', 'mass']" or "No Finding"."""
    names = listed_in(cell)
    if not names and cell != "[]":
        raise ConferraError(f"The row has no label. If the image has no finding, write {NO_FINDING!r}.")
    if all(map(means_no_finding, names)):
        return frozenset()
    if any(map(means_no_finding, names)):
        raise ConferraError(f"{cell!r} says both that there is a finding and that there is none.")
    found = {name: index_of(name, task) for name in names}
    if unknown := [repr(name) for name, index in found.items() if index is None]:
        raise ConferraError(f"This task has no finding {' or '.join(unknown)}.")
    return frozenset(index for index in found.values() if index is not None)


class FindingsOfRows:
    def __init__(self, task: Task, rows: Sequence[Row]) -> None:
        self._task = task
        # Only in a table that never says no can an empty cell mean it.
        self._ticked = not any(yes_or_no(cell) is False for row in rows for cell in row.marks.values())

    def read(self, rows: Sequence[Row]) -> frozenset[int] | None:
        """The findings in one image's rows, or None if these disagree."""
        found = {
            self._marked(row.marks) if row.marks else parse_findings(row.label, self._task) for row in rows
        }
        one_a_row = not rows[0].marks and all(len(findings) == 1 for findings in found)
        return frozenset().union(*found) if len(found) == 1 or one_a_row else None

    def _marked(self, marks: Mapping[str, str]) -> frozenset[int]:
        answers = {
            name: True if label_key(cell) in _TICKS else yes_or_no(cell) for name, cell in marks.items()
        }
        says_none = answers.get(NO_FINDING)
        for name in self._task.labels:
            if answers[name] is None and (marks[name] or not (self._ticked or says_none)):
                raise ConferraError(f"The column {name!r} has {marks[name] or 'nothing'}. Write 1 or 0.")
        findings = frozenset(index for index, name in enumerate(self._task.labels) if answers[name])
        if findings and says_none:
            raise ConferraError("The row says both that there is a finding and that there is none.")
        if not findings and self._ticked and not says_none:
            raise ConferraError(
                f"Nothing is marked. If that is so, fill empty cells with 0 or mark a column {NO_FINDING!r}."
            )
        return findings
