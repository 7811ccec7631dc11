import zipfile
from datetime import date

import pytest
from openpyxl import Workbook

from federation.data import workbooks
from federation.data.columns import Layout
from federation.data.folders import survey_folder
from federation.data.tables import ChoiceNeededError, read_table
from federation.data.tasks import built_in_task
from federation.errors import ConferraError

TASK = built_in_task("xray-pneumonia")
HEADER = ["file", "label", "patient", "age"]
ROWS = [["a.png", "normal", 7, 45], ["b.png", "pneumonia", 7, 45.5]]
READ = [("a.png", "normal", "7", "45"), ("b.png", "pneumonia", "7", "45.5")]


def workbook(*rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.xlsx"


@pytest.fixture
def read(path):
    def read(book=None, sheet=None):
        if book:
            book.save(path)
        rows = read_table(path, Layout(), sheet=sheet).rows
        return [(row.file, row.label, row.patient, row.variables.get("age")) for row in rows]

    return read


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(path) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in parts.items():
            target.writestr(name, data.replace(old, new) if name.endswith("sheet1.xml") else data)


def test_titles_gaps_notes_and_hidden_rows_change_nothing(read, path):
    book = workbook(["Chest films"], [], [None, *HEADER], [None, *ROWS[0], None, "ask"], [], [None, *ROWS[1]])
    book.active.merge_cells("A1:E1")
    book.active.row_dimensions[6].hidden = True
    book.active.column_dimensions["D"].hidden = True
    assert read(book) == READ
    table = read_table(path, Layout())
    assert (table.records.hidden_rows, table.records.place(table.rows[1].line)) == (1, "labels.xlsx row 6")


def test_merged_cells_fill_their_rows_and_a_header_may_have_two(read):
    book = workbook(["file", "label", "Clinical"], [None, None, "patient", "age"], *ROWS)
    for cells in ("A1:A2", "B1:B2", "C1:D1", "C3:C4"):
        book.active.merge_cells(cells)
    assert read(book) == READ


def test_a_merge_of_the_whole_sheet_costs_only_its_filled_rows(read, path):
    workbook(HEADER, *ROWS).save(path)
    merge = b'</sheetData><mergeCells><mergeCell ref="C2:XFD1048576"/></mergeCells>'
    rewrite_sheet(path, b"</sheetData>", merge)
    assert read() == READ


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (17, "00000", "00017"),
        (943476591912345, "0.00E+00", "943476591912345"),
        (17.0, "0.00", "17"),
        (0.45, "0%", "45%"),
        (date(2024, 1, 23), "d-mmm", "2024-01-23"),
        ("#REF!", "General", ""),
        ("#N/A", "General", ""),
    ],
)
def test_an_id_reads_as_what_was_typed(read, value, number_format, shown):
    book = workbook(HEADER, ["a.png", "normal", value])
    book.active["C2"].number_format = number_format
    assert read(book)[0][2] == shown


def test_an_id_with_more_digits_than_excel_keeps_is_refused(read):
    with pytest.raises(ConferraError, match="row 2: a spreadsheet has rounded the patient id"):
        read(workbook(HEADER, ["a.png", "normal", 12345678901234500]))


def test_a_formula_counts_as_its_saved_result_and_needs_one(read, path):
    with pytest.raises(ConferraError, match="row 3 has a formula that was saved without its result"):
        read(workbook(HEADER, ROWS[0], ["b.png", "pneumonia", "=C2", 45.5]))
    rewrite_sheet(path, b"<f>C2</f><v />", b"<f>C2</f><v>7</v>")
    assert read() == READ


def test_the_one_visible_sheet_with_labels_is_read_and_two_need_a_choice(read):
    book = workbook(["Read me first"])
    for title, rows in (
        ("Old", [HEADER, ["a.png", "pneumonia"]]),
        ("Form", [HEADER]),
        ("New", [HEADER, *ROWS]),
    ):
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    with pytest.raises(ChoiceNeededError, match="labels on 2 sheets") as refusal:
        read(book)
    assert refusal.value.sheets == ["Old", "New"]
    assert read(sheet="new") == READ
    book["Old"].sheet_state = "hidden"
    assert read(book) == READ


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("labels.xlsx", "has a password, is damaged"),
        ("labels.XLS", r"Save it as an Excel Workbook \(.xlsx\)"),
        ("labels.ods", r"Save it as an Excel Workbook \(.xlsx\)"),
        ("~$labels.xlsx", "only the lock file"),
    ],
)
def test_what_is_no_workbook_is_named(tmp_path, name, message):
    (tmp_path / name).write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600))
    with pytest.raises(ConferraError, match=message):
        read_table(tmp_path / name, Layout())


def test_limits(read, path, monkeypatch):
    workbook(HEADER, *ROWS).save(path)
    with monkeypatch.context() as patched:
        patched.setattr(workbooks, "MAX_CELLS", 11)
        with pytest.raises(ConferraError, match="more than 11 cells"):
            read()
    rewrite_sheet(path, b"</row></sheetData>", b"<c/>" * 2**21 + b"</row></sheetData>")
    with pytest.raises(ConferraError, match="100 times its size"):
        read()


def test_a_folder_is_labelled_by_its_workbook_unless_it_has_a_csv_file_too(tmp_path, path):
    for name in ("0017.png", "018.png", "0018.png", "~$labels.xlsx"):
        (tmp_path / name).touch()
    workbook(HEADER, [17, "Pneumonia", 1], [18, "normal", 2], [19, "normal", 3]).save(path)
    listing = survey_folder(tmp_path, TASK)
    assert [(entry.path.name, entry.label) for entry in listing.entries] == [("0017.png", 1)]
    assert [each.path.name for each in listing.unready] == ["0018.png", "018.png"]
    assert [(row.name, row.reason) for row in listing.unmatched] == [
        ("labels.xlsx row 3", "'18' fits 2 files. Give its whole path."),
        ("labels.xlsx row 4", "There is no file '19'."),
    ]
    (tmp_path / "labels.csv").write_text("file,label\n018.png,normal\n")
    listing = survey_folder(tmp_path, TASK)
    assert [entry.path.name for entry in listing.entries] == ["018.png"]
    assert listing.skipped[-1].reason == "labels.csv is read in its place."
