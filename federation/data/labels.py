"""A task's labels as people write them. A label is an index, or a several-labels task's bits."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from federation.data.findings import (
    FindingsOfRows,
    as_bits,
    findings_cell,
    findings_of,
    from_bits,
    index_of,
    listed_in,
    parse_findings,
)
from federation.data.spelling import label_key, means_no_finding
from federation.data.tables import Row
from federation.data.tasks import Task
from federation.errors import ConferraError


def label_text(label: int, task: Task) -> str:
    return findings_cell(from_bits(label), task) if findings_of(task) else task.labels[label]


def parse_label(written: str, task: Task) -> int:
    """From what someone typed: "Pneumonia", or "effusion|mass"."""
    if findings_of(task):
        return as_bits(parse_findings(written, task))
    if (label := task.label_index(written)) is None:
        raise ConferraError(f"{written!r} is not a label of {task.name}. It has: {', '.join(task.labels)}.")
    return label


def label_reader(task: Task, table: Sequence[Row]) -> Callable[[Sequence[Row]], int | None]:
    """From one image's rows to its label, or to None if they disagree."""
    label_index, findings = cache(partial(index_of, task=task)), FindingsOfRows(task, table)

    def several(rows: Sequence[Row]) -> int | None:
        return None if (found := findings.read(rows)) is None else as_bits(found)

    def one(rows: Sequence[Row]) -> int | None:
        label, *others = {label_index(row.label) for row in rows}
        if label is None and not others:
            written = rows[0].label
            raise ConferraError(
                f"{written!r} is not a label of this task." if written else "The row has no label."
            )
        return None if others else label

    return several if findings_of(task) else one


def with_mapped_labels(rows: Iterable[Row], mapping: Mapping[str, str], task: Task) -> list[Row]:
    """`mapping` says which of the task's labels a hospital's own words and codes stand for."""
    meanings: dict[str, str] = {}
    for written, meant in mapping.items():
        meaning = label_text(parse_label(meant, task), task)
        if meanings.setdefault(_code(written), meaning) != meaning:
            raise ConferraError(f"{written!r} is mapped to two labels.")

    @cache
    def mapped(cell: str) -> str:
        words = listed_in(cell) if findings_of(task) else []
        return meanings.get(_code(cell)) or "|".join(meanings.get(_code(w), w) for w in words) or cell

    return [replace(row, label=mapped(row.label)) for row in rows] if meanings else list(rows)


def unknown_labels(rows: Iterable[Row], task: Task) -> dict[str, int]:
    """How many rows have each word that is no label, under its commonest spelling, the commonest first."""
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for cell, times in Counter(row.label for row in rows if row.label).most_common():
        if findings_of(task):
            words = [w for w in listed_in(cell) if index_of(w, task) is None and not means_no_finding(w)]
        else:
            words = [cell] if index_of(cell, task) is None else []
        for word in words:
            counts[spellings.setdefault(_code(word), word)] += times
    return dict(counts.most_common())


def _code(written: str) -> str:
    """As `label_key`, but -1 is not 1, nor "TB-" "TB"; and 1.0 is 1."""
    text = re.sub(r"^(-?\d+)\.0$", r"\1", written.strip().replace("\u2212", "-"))
    return "-" * text.startswith("-") + label_key(text) + "-" * text.endswith("-")
