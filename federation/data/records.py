"""A CSV file or a workbook as a header and the rows below it, however it was saved."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path, PurePath
from zipfile import is_zipfile

from federation.data.files import read_text
from federation.errors import ConferraError

MAX_TABLE_BYTES = 64 * 2**20
MAX_TABLE_ROWS = 500_000
MAX_COLUMNS = 256
HEADER_WITHIN_LINES = 50

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_SEPARATORS = ",;\t|"
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))

#: A line or row number, and the trimmed cells up to the last that is filled.
Record = tuple[int, list[str]]
IsHeader = Callable[[Sequence[str]], bool]
#: The error for a file with no header, from its first rows.
_NoHeader = Callable[..., "ChoiceNeededError"]


class ChoiceNeededError(ConferraError):
    """The table can be read once someone says which sheet or columns are meant."""

    def __init__(self, message: str, headings: Sequence[str] = (), sheets: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.headings, self.sheets = [heading for heading in headings if heading], list(sheets)


@dataclass(frozen=True)
class Records:
    name: str
    header_line: int
    header: list[str]
    below: list[Record]
    #: None for a CSV file.
    sheet: str | None = None
    hidden_rows: int = 0

    def place(self, line: int) -> str:
        where = f"{'line' if self.sheet is None else 'row'} {line}"
        return f"{self.name} {where}" if PurePath(self.name).suffix else where.capitalize()


def read_records(
    path: Path, name: str, is_header: IsHeader, lack: Callable[[Sequence[str]], str], sheet: str | None = None
) -> Records:
    """`name` gives the format, and is what errors call the file. `lack` says why a row is no header."""

    def no_header(tops: Iterable[Sequence[str]], sheets: Sequence[str] = ()) -> ChoiceNeededError:
        headings = _likeliest_header(tops)
        return ChoiceNeededError(f"{name} {lack(headings)}", headings, sheets)

    suffix = (PurePath(name).suffix or path.suffix).casefold()
    if name.startswith(("~$", ".~lock.")):
        raise ConferraError(f"{name} is only the lock file of an open workbook. Give the workbook itself.")
    if suffix in _OTHER_SPREADSHEETS:
        raise ConferraError(f"{name} cannot be read. Save it as an Excel Workbook (.xlsx) or as CSV UTF-8.")
    if suffix in _WORKBOOKS or (suffix != ".csv" and is_zipfile(path)):
        records = _from_workbook(path, name, is_header, no_header, sheet)
    else:
        records = _from_text(path, name, is_header, no_header)
    if len(records.header) > MAX_COLUMNS:
        raise ConferraError(f"{name} has more than {MAX_COLUMNS} columns.")
    if len(records.below) > MAX_TABLE_ROWS:
        raise ConferraError(f"{name} has more than {MAX_TABLE_ROWS:,} rows.")
    return records


def _from_workbook(
    path: Path, name: str, is_header: IsHeader, no_header: _NoHeader, title: str | None
) -> Records:
    # openpyxl takes a quarter of a second to import.
    from federation.data.workbooks import read_sheets

    sheets, tables = read_sheets(path, name, title), []
    for sheet in sheets:
        tops = islice(sheet.rows.items(), HEADER_WITHIN_LINES)
        if first := next((number for number, cells in tops if is_header(_trimmed(cells))), None):
            tables.append((sheet, first))
    if not tables:
        tops_of_all = (
            cells for sheet in sheets for cells in islice(sheet.rows.values(), HEADER_WITHIN_LINES)
        )
        raise no_header(tops_of_all, [sheet.title for sheet in sheets])
    # A sheet that has only a header is a blank form.
    tables = [(sheet, first) for sheet, first in tables if max(sheet.rows) > first] or tables[:1]
    if len(tables) > 1:
        titles = [sheet.title for sheet, _ in tables]
        raise ChoiceNeededError(
            f"{name} has labels on {len(titles)} sheets: {', '.join(map(repr, titles))}. "
            "Put them on one, or hide those that are not meant.",
            sheets=titles,
        )
    [(sheet, first)] = tables
    rows = ((number, _trimmed(cells)) for number, cells in sheet.rows.items() if number >= first)
    header, below = _split((record for record in rows if record[1]), is_header)
    # No separator can go astray here, so cells beside the table are only notes.
    header += [""] * (max((len(cells) for _, cells in below), default=0) - len(header))
    return Records(name, first, header, below, sheet.title, sheet.hidden_rows)


def _from_text(path: Path, name: str, is_header: IsHeader, no_header: _NoHeader) -> Records:
    lines = io.StringIO(read_text(path, name, MAX_TABLE_BYTES, "CSV UTF-8")).readlines()
    # Titles and `sep=;` lie above the header, and the separator is the one that makes it a header.
    splits = [
        (number, separator, [cell.strip().strip('"') for cell in line.split(separator, MAX_COLUMNS)])
        for number, line in enumerate(lines[:HEADER_WITHIN_LINES], start=1)
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
    ]
    for number, separator, cells in splits:
        if is_header(cells):
            return Records(name, number, *_split(_parsed(lines, number, separator, name), is_header))
    raise no_header(cells for *_, cells in splits)


def _parsed(lines: Sequence[str], first_line: int, separator: str, name: str) -> Iterator[Record]:
    # Strict parsing finds a quote that would swallow later rows, but allows no padding after a closing one.
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)')
    unpadded = (padding.sub("", line) for line in lines[first_line - 1 :])
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for record in reader:
            if cells := _trimmed(record):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ConferraError(
            f"{name} line {line}: a quotation mark is misplaced or unclosed, or a cell is too long ({error})."
        ) from error


def _split(records: Iterator[Record], is_header: IsHeader) -> tuple[list[str], list[Record]]:
    _, header = next(records)
    # Tables that were pasted together repeat their header.
    below = list(islice((record for record in records if record[1] != header), MAX_TABLE_ROWS + 2))
    if below and is_header(below[0][1]):
        # A header of two rows, with group headings such as "Clinical" in the upper one.
        header = [lower or upper for upper, lower in zip_longest(header, below.pop(0)[1], fillvalue="")]
    return list(header), below


def _trimmed(record: Sequence[str]) -> list[str]:
    cells = [cell.translate(_INVISIBLE).strip() for cell in record]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _likeliest_header(rows: Iterable[Sequence[str]]) -> list[str]:
    """The first of the fullest rows, for someone to choose columns from."""
    return _trimmed(max(rows, key=lambda cells: sum(map(bool, cells)), default=[]))[:MAX_COLUMNS]
