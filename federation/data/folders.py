"""A training folder as a list of labelled files. No image is opened here."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from federation.data.boxed import label_from_boxes, with_boxes
from federation.data.columns import Layout
from federation.data.entries import Entry, Listing, Unready
from federation.data.files import FileIndex, Skipped, find_files
from federation.data.findings import as_bits, findings_of, from_bits, parse_findings
from federation.data.labels import label_reader, label_text
from federation.data.staging import staged_folder
from federation.data.tables import TABLE_NAME, Row, Table, read_table, write_table
from federation.data.tasks import Task, TaskKind
from federation.data.yolo import BoxFiles, write_boxes
from federation.errors import ConferraError

__all__ = [
    "Entry",
    "Listing",
    "Skipped",
    "Unready",
    "label_name",
    "list_folder",
    "survey_folder",
    "write_share",
]

_TABLE_NAMES = (TABLE_NAME, "labels.xlsx")
_MISSAVED_TABLE = re.compile(r"labels?(\.csv|\.xlsx)?\.(csv|tsv|txt|xls[xmb]?|ods|numbers)", re.IGNORECASE)


def list_folder(folder: Path, task: Task) -> Listing:
    """As `survey_folder`, for a folder that must have something to train on."""
    listing = survey_folder(folder, task)
    if not listing.entries:
        raise ConferraError(_why_nothing_is_usable(folder, listing.skipped, task))
    return listing


def survey_folder(folder: Path, task: Task, names: Sequence[str] | None = None) -> Listing:
    """The files that its table labels or, where there is none, class folders or box files do.

    Given the files' sorted relative `names`, this reads only the table, box files and class lists.
    """
    names, unlisted = find_files(folder) if names is None else (names, [])
    tables = _tables_among(names)
    names = [name for name in names if name not in tables]
    unlisted += [Skipped(name, f"{tables[0]} is read in its place.") for name in tables[1:]]
    boxes = BoxFiles(folder, names, task) if task.kind is TaskKind.BOXES or task.wants_crop else None
    if boxes is not None:
        names = boxes.images
        unlisted += [Skipped(name, "No image has the name of this box file.") for name in boxes.unclaimed]
    if tables:
        table = read_table(folder / tables[0], Layout(findings_of(task)), tables[0].casefold())
        listing = _list_by_table(folder, names, table, task)
    else:
        listing = _list_by_class_folder(folder, names, task, None if task.wants_crop else boxes)
    if boxes:
        listing = with_boxes(listing, boxes, folder, task)
    return replace(listing, skipped=listing.skipped + unlisted)


def label_name(entry: Entry, task: Task) -> str:
    """The entry's label or findings, as a table gives them."""
    return label_text(as_bits(entry.findings) if findings_of(task) else entry.label, task)


def write_share(entries: Sequence[Entry], task: Task, folder: Path) -> None:
    """Fill a new or empty folder so that it lists as these entries, in order, under new paths."""
    if len({bool(entry.patient) for entry in entries}) > 1:
        raise ConferraError("Either every image of a share has a patient, or none has.")
    rows = []
    with staged_folder(folder) as staging:
        (staging / "images").mkdir()
        for position, entry in enumerate(entries):
            plain_name = re.sub(r"[^A-Za-z0-9.-]+", "_", entry.path.name)[-100:]
            name = f"images/{position:07d}-{plain_name}"
            _link_or_copy(entry.path, staging / name)
            rows.append(
                {**entry.variables, "file": name, "label": label_name(entry, task), "patient": entry.patient}
            )
            if (boxes := (entry.crop,) if entry.crop else entry.boxes) is not None:
                write_boxes(staging, name, boxes, task)
        write_table(staging / TABLE_NAME, rows)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def _tables_among(names: Sequence[str]) -> list[str]:
    """The one to read comes first."""
    tables = sorted((name for name in names if name.casefold() in _TABLE_NAMES), key=str.casefold)
    if len(tables) > 1 and tables[0].casefold() == tables[1].casefold():
        raise ConferraError(f"The folder has both {tables[0]} and {tables[1]}. Keep one.")
    # Going on with class folders would quietly lose the table's patients.
    if not tables and (missaved := next(filter(_MISSAVED_TABLE.fullmatch, names), None)):
        raise ConferraError(
            f"The folder has {missaved}. Save it as CSV UTF-8 under the name {TABLE_NAME}, "
            "or as an Excel Workbook under the name labels.xlsx."
        )
    return tables


def _entry(path: Path, label: int, task: Task, row: Row | None = None) -> Entry:
    findings = from_bits(label) if task.kind is TaskKind.SEVERAL_LABELS else frozenset()
    return Entry(path, label, row.patient if row else "", row.variables if row else {}, findings)


def _list_by_class_folder(folder: Path, names: Sequence[str], task: Task, boxes: BoxFiles | None) -> Listing:
    label_index = cache(task.label_index)

    def label_of(name: str) -> int:
        class_folder, slash, below = name.partition("/")
        if slash and task.kind is TaskKind.SEVERAL_LABELS:
            return as_bits(parse_findings(class_folder, task))
        if slash and (label := label_index(class_folder)) is not None:
            # A whole export may be named after the disease.
            for inner in below.split("/")[:-1]:
                if label_index(inner) not in (None, label):
                    raise ConferraError(
                        f"It is in the folders of two labels, {class_folder!r} and {inner!r}."
                    )
            return label
        if boxes:
            return label_from_boxes(boxes, name, task)
        if slash:
            raise ConferraError(f"The class folder {class_folder!r} is not a label of this task.")
        raise ConferraError(
            f"It has no label yet. A class folder or a table, such as {TABLE_NAME}, gives one."
        )

    entries, skipped = [], []
    for name in names:
        try:
            entries.append(_entry(folder / name, label_of(name), task))
        except ConferraError as error:
            skipped.append(Skipped(name, str(error)))
    return Listing(entries, skipped, unready=[Unready(folder / skip.name, skip.reason) for skip in skipped])


def _list_by_table(folder: Path, names: Sequence[str], table: Table, task: Task) -> Listing:
    rows, place = table.rows, table.records.place
    label_of = label_reader(task, rows)
    has_patients = any(row.patient for row in rows)
    index = FileIndex(names, folder)
    reasons: dict[int, str] = {}
    rows_of: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        try:
            rows_of[index.find(row.file)].append(row)
        except ConferraError as error:
            reasons[row.line] = str(error)
    unmatched = [Skipped(place(line), reason) for line, reason in reasons.items()]

    entries, unready = [], []
    for name in sorted(rows_of):
        row, *repeats = rows_of[name]
        try:
            if (label := label_of(rows_of[name])) is None:
                raise ConferraError(f"{name!r} is listed more than once, with different labels.")
            if any(repeat.patient != row.patient for repeat in repeats):
                raise ConferraError(f"{name!r} is listed more than once, with different patients.")
            if has_patients and not row.patient:
                # Often a merged cell: the image is of a listed patient, and could land in another fold.
                raise ConferraError("The row has no patient, though other rows have one.")
        except ConferraError as error:
            reasons |= {each.line: str(error) for each in rows_of[name]}
            patient = row.patient if all(repeat.patient == row.patient for repeat in repeats) else ""
            unready.append(Unready(folder / name, str(error), None, patient, row.variables))
            continue
        entries.append(_entry(folder / name, label, task, row))
        # The other rows may each add a finding.
        same = [repeat for repeat in repeats if label_of([repeat]) == label_of([row])]
        reasons |= {repeat.line: f"It repeats line {row.line}, which is used." for repeat in same}

    skipped = [Skipped(place(line), reasons[line]) for line in sorted(reasons)]
    rowless = [
        Skipped(name, f"It has no row in {table.records.name}.") for name in names if name not in rows_of
    ]
    unready += [Unready(folder / skip.name, skip.reason) for skip in rowless]
    return Listing(entries, skipped + rowless, unready=unready, unmatched=unmatched)


def _why_nothing_is_usable(folder: Path, skipped: Sequence[Skipped], task: Task) -> str:
    counts = Counter(skip.reason for skip in skipped)
    causes = [f"{reason.removesuffix('.')} ({counts[reason]} skipped)." for reason in list(counts)[:5]]
    return " ".join(
        [
            f"The folder {folder} has no usable images.",
            *causes,
            f"It needs a folder for each label, or a {TABLE_NAME} with the columns file and label.",
            f"The labels of {task.name} are: {', '.join(task.labels)}.",
        ]
    )
