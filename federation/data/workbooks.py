"""The sheets of an Excel workbook, as the text that their cells show."""

import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from federation.data.spelling import UNCALCULATED
from federation.errors import ConferraError

MAX_UNPACKED_BYTES = 256 * 2**20
#: Real sheets pack about tenfold, as every cell carries its own address.
MAX_PACKING = 100
MAX_CELLS = 5_000_000
#: Excel keeps no more digits of a number, and writes zeros for the rest.
_DIGITS = 15


@dataclass(frozen=True)
class Sheet:
    title: str
    #: By row number, ascending. Empty rows are left out, and hidden ones are not.
    rows: dict[int, list[str]]
    hidden_rows: int


def read_sheets(path: Path, name: str, only: str | None = None) -> list[Sheet]:
    """The visible sheets, or `only` the one of that title. Errors call the file by `name`."""
    with _explained(name), path.open("rb") as file:
        _refuse_too_large(zipfile.ZipFile(file).infolist(), name)
        with closing(load_workbook(file, read_only=True, keep_links=False)) as book:
            if only is None:
                chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            else:
                chosen = [sheet for sheet in book.worksheets if _same_title(sheet.title, only)]
            if not chosen:
                titles = ", ".join(repr(sheet.title) for sheet in book.worksheets) or "none that can be read"
                raise ConferraError(f"{name} has no such sheet. Its sheets: {titles}.")
            allowance = _Allowance(name)
            return [_read(sheet, allowance) for sheet in chosen]


def _same_title(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # They are about styles and drop-down lists, which would be lost if the workbook were saved.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except ConferraError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part happens to cause.
        if isinstance(error, OSError) and error.filename:
            raise ConferraError(f"{name} cannot be read: {error.strerror}.") from error
        raise ConferraError(
            f"{name} cannot be opened: it has a password, is damaged, or is another format under this name. "
            "Save it as an Excel Workbook (.xlsx) without a password."
        ) from error


def _refuse_too_large(parts: Sequence[zipfile.ZipInfo], name: str) -> None:
    # zipfile reads no more than a part's declared size.
    unpacked = sum(part.file_size for part in parts)
    inflated = sum(part.file_size for part in parts if part.file_size > MAX_PACKING * part.compress_size)
    if unpacked > MAX_UNPACKED_BYTES or inflated > 2**22:
        raise ConferraError(
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB, or {MAX_PACKING} times its size. "
            "Save the sheet with the labels as CSV UTF-8."
        )


@dataclass
class _Allowance:
    name: str
    spent: int = 0

    def spend(self, cells: int) -> None:
        self.spent += cells
        if self.spent > MAX_CELLS:
            raise ConferraError(
                f"{self.name} has more than {MAX_CELLS:,} cells. Save the sheet with the labels as CSV UTF-8."
            )


class _Parser(WorkSheetParser):
    """openpyxl's streaming sheets hide merges, and its others make an object of every merged cell."""

    def parse_cell(self, element: Element) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        if cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
            cell["value"] = UNCALCULATED
        return cell


def _read(sheet: Any, allowance: _Allowance) -> Sheet:
    rows, book = {}, sheet.parent
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        for number, cells in parser.parse():
            filled = (ReadOnlyCell(sheet, **cell) for cell in cells if cell["value"] is not None)
            texts = {cell.column: text for cell in filled if (text := _shown(cell)).strip()}
            if texts:
                allowance.spend(max(texts))
                rows[number] = [texts.get(column, "") for column in range(1, max(texts) + 1)]
    rows = dict(sorted(rows.items()))
    _fill_down(rows, parser.merged_cells.mergeCell if parser.merged_cells else (), allowance)
    hidden = sum(parser.row_dimensions.get(str(number), {}).get("hidden") in ("1", "true") for number in rows)
    return Sheet(sheet.title, rows, hidden)


def _fill_down(rows: dict[int, list[str]], merges: Sequence[Any], allowance: _Allowance) -> None:
    """A cell merged over several rows belongs to each. One merged over columns stays in the first."""
    numbers = list(rows)
    for merge in merges:
        top, at = rows.get(merge.min_row, []), merge.min_col - 1
        if at < len(top):
            for number in numbers[bisect_left(numbers, merge.min_row) : bisect_right(numbers, merge.max_row)]:
                lacking = max(at + 1 - len(rows[number]), 0)
                allowance.spend(1 + lacking)
                rows[number] += [""] * lacking
                rows[number][at] = top[at]


def _shown(cell: ReadOnlyCell) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if cell.number_format.endswith("0%"):
        return f"{value * 100:.{_DIGITS}g}%"
    # The format 00000 is how a sheet keeps an id's leading zeros.
    width = len(cell.number_format) if re.fullmatch("0{2,30}", cell.number_format) else 1
    return f"{value:0{width}.{_DIGITS}G}"
