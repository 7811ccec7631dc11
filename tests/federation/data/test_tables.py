import pytest

from federation.data import records
from federation.data.columns import Layout
from federation.data.tables import read_table
from federation.errors import ConferraError

CLEAN = "file,label,patient,age\nx/a.png,normal,P1,45\nb.png,pneumonia,P2,61\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "labels.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Layout()).rows

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "titles": 'Chest films, 2024;,,\n"exported\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "padding": CLEAN.replace(",", " ,\xa0 "),
    "padded quotes": CLEAN.replace("normal", ' "normal" ').replace("label", '"label"'),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "backslashes": CLEAN.replace("/", "\\"),
    "spellings": CLEAN.replace("file,label,patient,age", "File Name,CLASS,Patient-ID, Age"),
    "repeated header": CLEAN.replace("b.png", "file,label,patient,age\nb.png"),
    "unnamed index": ",file,label,patient,age\n0,x/a.png,normal,P1,45\n1,b.png,pneumonia,P2,61\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_alike(read, form):
    assert [(row.file, row.label, row.patient, row.variables) for row in read(SAVED_FORMS[form])] == [
        ("x/a.png", "normal", "P1", {"age": "45"}),
        ("b.png", "pneumonia", "P2", {"age": "61"}),
    ]


def test_lines_count_titles_gaps_and_cells_of_two_lines(read):
    rows = read('Title\nfile,label,note\na,normal,"one,\ntwo"\n\nb,normal\n')
    assert [(row.line, row.variables["note"]) for row in rows] == [(3, "one,\ntwo"), (6, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("a.png,normal\n", "no header"),
        (CLEAN.replace("P2", "Pé").encode("cp1252"), "line 3 is not UTF-8.*CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("45", '"45'), "line 2: a quotation mark"),
        (CLEAN.replace("61", "61,5"), "line 3 has 5 cells but the header has 4"),
        (CLEAN.replace("age", "Label"), "line 1: 2 columns are headed 'label'"),
        (CLEAN.replace("patient,age", "subject,mrn"), "'subject' and 'mrn' could each be the patient"),
        (CLEAN.replace("P2", "1.23E+11"), "line 3: a spreadsheet has rounded"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ConferraError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_TABLE_BYTES", 9), ("MAX_TABLE_ROWS", 1), ("MAX_COLUMNS", 3)]
)
def test_size_limits(read, monkeypatch, limit, value):
    monkeypatch.setattr(records, limit, value)
    with pytest.raises(ConferraError, match=r"(larger|more) than"):
        read(CLEAN)


@pytest.mark.parametrize("heading", ["ID", "pt no", "Patienten-Nr", "paciente", "pateint", "caseId", ""])
def test_a_column_that_may_be_the_patient_is_not_passed_over(read, heading):
    with pytest.raises(ConferraError, match="no column gives the patient"):
        read(f"file,{heading},label\na,7,normal\nb,7,normal\n")


def test_an_empty_patient_column_does_not_hide_a_filled_one(read):
    with pytest.raises(ConferraError, match="'MRN' might"):
        read("file,label,patient,MRN\na,normal,,7\nb,normal,,7\n")


def test_row_numbers_and_clinical_variables_are_not_taken_for_patients(read):
    rows = read("id,file,label,PatientAge,patient sex\n1,a,normal,40,F\n2,b,normal,40,F\n")
    assert [row.patient for row in rows] == ["", ""]
    assert rows[0].variables == {"id": "1", "patientage": "40", "patient_sex": "F"}


@pytest.mark.parametrize(
    ("one", "other", "patients"),
    [
        ("P-001", "p1", 1),
        ("007", "7.0", 1),
        ("943 476 5919", "9434765919", 1),
        ("Müller", "muller", 1),
        ("P10", "P1", 2),
        ("101", "11", 2),
    ],
)
def test_spellings_of_one_patient_are_united(read, one, other, patients):
    rows = read(f"file,label,patient\na,normal,{one}\nb,normal,{other}\n")
    assert len({row.patient for row in rows}) == patients
