"""The label table, read as people and spreadsheets save it."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from federation.data.columns import KEYS, Columns, Layout, may_identify_patients
from federation.data.patients import patient_key
from federation.data.records import ChoiceNeededError, Records, read_records
from federation.data.spelling import UNCALCULATED, is_error, label_key
from federation.errors import ConferraError

__all__ = ["TABLE_NAME", "ChoiceNeededError", "Row", "Table", "read_table", "write_table"]

TABLE_NAME = "labels.csv"

_NO_ID = {"", "na", "nan", "null", "none", "unknown", "missing"}
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
#: How exports keep Excel from reading an id as a number.
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(\d+)""")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    #: The filled cells that say which images are meant, by their role among KEYS.
    keys: Mapping[str, str]
    label: str
    variables: Mapping[str, str]
    #: By finding, if each has a column. There is then no label.
    marks: Mapping[str, str]

    @property
    def file(self) -> str:
        return self.keys.get("file", "")

    @property
    def patient(self) -> str:
        return self.keys.get("patient", "")


@dataclass(frozen=True)
class Table:
    records: Records
    columns: Columns
    rows: list[Row]


def read_table(path: Path, layout: Layout, name: str = "", sheet: str | None = None) -> Table:
    """Paths get forward slashes. `name` is for a file that is stored under another name than its own."""
    records = read_records(path, name or path.name, layout.is_header, layout.lack, sheet)
    columns = layout.columns(records.header, records.place(records.header_line))
    if layout.findings and "label" in columns.roles:
        _refuse_spilt_findings(records, columns.roles["label"], layout.findings)
    rows = [_row(records, line, cells, columns) for line, cells in records.below]
    # Files that are not DICOM know their patient from the table alone.
    if "patient" not in layout.chosen and all(row.keys.keys() <= {"file"} for row in rows):
        _refuse_missed_patient_column(records, columns)
    if layout.in_folder:
        rows = _with_one_spelling_per_patient(rows)
    return Table(records, columns, rows)


def write_table(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    headings = dict.fromkeys(["file", "label", "patient", *(heading for row in rows for heading in row)])
    with path.open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(headings))
        writer.writeheader()
        writer.writerows(rows)


def _row(records: Records, line: int, cells: list[str], columns: Columns) -> Row:
    width = len(records.header)
    if len(cells) > width:
        raise ConferraError(
            f"{records.place(line)} has {len(cells)} cells but the header has {width}. "
            "Give every column a heading, and put quotation marks around a cell that contains the separator."
        )
    cells = cells + [""] * (width - len(cells))
    if any(cells[at] == UNCALCULATED for at in (*columns.roles.values(), *columns.marks.values())):
        raise ConferraError(
            f"{records.place(line)} has a formula that was saved without its result. "
            "Open the workbook in a spreadsheet program and save it."
        )
    keys = {role: _key(role, cells[columns.roles[role]]) for role in KEYS if role in columns.roles}
    for role, key in keys.items():
        # A file may really be called so, and otherwise is not found.
        if role != "file" and _ROUNDED_NUMBER.fullmatch(key):
            raise ConferraError(
                f"{records.place(line)}: a spreadsheet has rounded the {role} id to scientific notation. "
                "Format that column as text, fill it in again and save."
            )
    return Row(
        line=line,
        keys={role: key for role, key in keys.items() if key},
        label=cells[columns.roles["label"]] if "label" in columns.roles else "",
        variables={name: cells[at] for name, at in columns.variables.items()},
        marks={name: cells[at] for name, at in columns.marks.items()},
    )


def _key(role: str, cell: str) -> str:
    if kept := _KEPT_AS_TEXT.fullmatch(cell):
        cell = kept[1] or kept[2] or ""
    if role == "file":
        return cell.replace("\\", "/")
    return "" if is_error(cell) or patient_key(cell) in _NO_ID else cell


def _refuse_spilt_findings(records: Records, label: int, findings: Sequence[str]) -> None:
    keys = set(map(label_key, findings))
    for line, cells in records.below:
        if label + 1 < len(cells) and label_key(cells[label + 1]) in keys:
            raise ConferraError(
                f"{records.place(line)}: a finding stands in the cell after the label. "
                "Put all of an image's findings in one cell, as in 'effusion|mass'."
            )


def _refuse_missed_patient_column(records: Records, columns: Columns) -> None:
    for at, heading in enumerate(records.header):
        if at in (*columns.roles.values(), *columns.marks.values()):
            continue
        if not heading or may_identify_patients(heading):
            values = [
                key for _, cells in records.below if at < len(cells) and (key := patient_key(cells[at]))
            ]
            # A column in which nothing repeats groups no images, so missing it does no harm.
            if len(set(values)) < len(values):
                column = repr(heading) if heading else f"column {at + 1}, which has no heading,"
                raise ChoiceNeededError(
                    f"{records.place(records.header_line)}: no column gives the patient, but {column} might. "
                    "If it does, head it 'patient'. If not, add a patient column or remove this one.",
                    records.header,
                )


def _with_one_spelling_per_patient(rows: Sequence[Row]) -> list[Row]:
    # The choice among spellings must not depend on the order of the rows.
    first: dict[str, str] = {}
    spelling = {
        written: first.setdefault(patient_key(written), written)
        for written in sorted({row.patient for row in rows})
    }
    return [
        row
        if spelling[row.patient] == row.patient
        else replace(row, keys={**row.keys, "patient": spelling[row.patient]})
        for row in rows
    ]
