import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

from federation.data.labels import label_text
from federation.data.splits import fold_of
from federation.data.tables import ChoiceNeededError
from federation.data.tasks import built_in_task
from federation.node.archive import review, search, withdrawal
from federation.node.archive.folders import import_folder
from federation.node.archive.intake import take_in
from federation.node.archive.label_tables import clear_tables, label_from_table
from federation.node.archive.records import SourceKind
from federation.node.archive.store import open_archive
from federation.progress import no_progress
from tests.dicom_files import make_dicom


class Node:
    def __init__(self, folder):
        self.archive, self.folder, self.task = open_archive(), folder, built_in_task("xray-pneumonia")
        self.random = np.random.default_rng(0)

    def pixels(self):
        return self.random.integers(0, 255, (16, 16), np.uint8)

    def receive(self, patient, study, series=1, number=1, accession=None):
        data = make_dicom(
            self.pixels(),
            PatientID=patient,
            AccessionNumber=accession or f"00{study}",
            StudyInstanceUID=f"1.2.{study}",
            SeriesInstanceUID=f"1.2.{study}.{series}",
            SOPInstanceUID=f"1.2.{study}.{series}.{number}",
        )
        return take_in(self.archive, self.task, data, SourceKind.DICOM, "PACS").images[0]

    def files(self, *names):
        for name in names:
            (path := self.folder / "export" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.pixels()).save(path)
        import_folder(self.archive, self.task, self.folder / "export", no_progress)

    def table(self, text, write=True, **choices):
        (path := self.folder / "table.csv").write_text(text)
        return label_from_table(self.archive, self.task, path, write=write, **choices)

    def images(self):
        return search.find(self.archive, self.task)

    def labels(self):
        """The first letter of each image's label."""
        return "".join("-" if i.label is None else label_text(i.label, self.task)[0] for i in self.images())


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path / "home"))
    return Node(tmp_path)


@pytest.fixture
def pacs(node):
    """Patient 1-23 has two studies, the first with two series. Patient 007 has one."""
    for image in (("1-23", 1, 1, 1), ("1-23", 1, 1, 2), ("1-23", 1, 2), ("1-23", 2), ("007", 3)):
        node.receive(*image)
    return node


def test_each_key_labels_what_it_names_and_no_more(pacs):
    for heading, cells, labels, problem in [
        ("SOP Instance UID", "1.2.1.1.2", "-p---", ""),
        ("Image", "1.2.1.1.2.dcm", "-p---", ""),
        ("SeriesInstanceUID", "1.2.1.1", "pp---", ""),
        ("Study UID", "1.2.1", "ppp--", ""),
        ("Accession No.", "2.0", "---p-", ""),
        ("MRN", "7", "----p", ""),
        ("MRN", "1-23", "-----", "fits 2 studies"),
        ("MRN", "12-3", "-----", "similar patient id"),
        ("accession,MRN", "3,1-23", "-----", "has another patient id"),
        ("accession,MRN", "4,007", "-----", "No image has this accession number"),
        ("file,accession", "a.png,3", "-----", "No image has this file name"),
    ]:
        report = pacs.table(f"{heading},Diagnosis\n{cells}, PNEUMONIA\n")
        assert (pacs.labels(), report.labelled) == (labels, labels.count("p")), cells
        assert [problem in row.reason for row in report.refused + report.unmatched] == [True] * bool(problem)
        assert len(report.without_row) == labels.count("-")
        clear_tables(pacs.archive, pacs.task)
    pacs.table("patient,label\n1-23,normal\n", all_studies=True)
    assert pacs.labels() == "nnnn-"


def test_a_number_may_have_lost_its_zeros_and_gained_separators(node):
    node.receive("A", 120001)
    assert node.table('accession,label\n"120,001",normal\n').labelled == 1


def test_rows_that_disagree_or_lack_their_key_label_nothing(pacs):
    report = pacs.table(
        "series uid,study uid,patient,label\n1.2.1.1,,,normal\n,1.2.1,,pneumonia\n"
        ",1.2.2,,normal\n,,007,normal\n"
    )
    assert pacs.labels() == "---n-"
    assert [row.name for row in report.refused] == [f"table.csv line {line}" for line in (2, 3, 5)]


def test_unknown_labels_are_counted_and_mapped_only_as_told(pacs):
    text = "sop uid,label,age\n1.2.1.1.1,PNA,45\n1.2.1.1.2,pna,old\n1.2.1.2.1,1.0\n1.2.2.1.1,-1\n"
    assert pacs.table(text).unknown_labels == {"PNA": 2, "1.0": 1, "-1": 1}
    mapping = {"Pna": "Pneumonia", "1": "normal"}
    preview = pacs.table(text, write=False, mapping=mapping)
    assert (pacs.labels(), preview.labelled, preview.unknown_labels) == ("-----", 3, {"-1": 1})
    assert [note.name for note in pacs.table(text, mapping=mapping).notes] == ["table.csv line 3"]
    assert (pacs.labels(), pacs.images()[0].values) == ("ppn--", {"age": 45})


def test_a_later_table_outranks_an_earlier_one_but_not_a_person(pacs):
    pacs.table("accession,label,sex\n1,normal,F\n")
    review.set_label(pacs.archive, [1], 0)
    report = pacs.table("study uid,label\n1.2.1,pneumonia\n")
    pacs.receive("1-23", 1, 3)
    assert (pacs.labels(), report.changed, report.kept) == ("npp--p", 2, 1)
    assert pacs.images()[1].values == {"sex": "female"}


def test_rows_wait_for_their_images_without_their_ids(node):
    report = node.table("accession,patient,label,age\nACC-0001,MRN-4711,pneumonia,61\nACC-0002,,normal,\n")
    node.receive("MRN-4711", 1, accession="ACC-0001")
    node.receive("MRN-4711", 2)
    node.receive("B", 3, accession="ACC-0002")
    assert (report.waiting, node.labels(), node.images()[0].values) == (2, "p-n", {"age": 61})
    node.receive("C", 4, accession="ACC-0002")
    assert node.labels() == "p---"
    stored = b"".join(file.read_bytes() for file in node.archive.folder.glob("archive.sqlite3*")).lower()
    assert b"mrn-4711" not in stored
    assert b"acc-000" not in stored


def test_a_patients_row_keeps_to_the_study_that_it_matched(node):
    node.receive("A", 1)
    assert node.table("patient,label\nA,pneumonia\nB,pneumonia\n").waiting == 0
    for image in (("A", 1, 2), ("A", 2), ("B", 3)):
        node.receive(*image)
    assert node.labels() == "pp--"


def test_a_withdrawal_takes_the_patients_rows_too(pacs):
    text = "accession,patient,label\n3,,normal\n8,007,normal\n"
    pacs.table(text)
    withdrawal.withdraw(pacs.archive, "7")
    assert pacs.archive.db.execute("SELECT count(*) FROM table_rows").fetchone()[0] == 0
    assert "withdrawn" in pacs.table(text).refused[0].reason


def test_files_are_found_by_name_and_get_their_patient(node):
    node.files("0017.png", "a/x.png", "b/x.png", "c/y.png", "d/z.png", "e.png")
    report = node.table(
        "file,label,patient\n17,normal,P1\nx.png,normal,P1\nD:\\old\\c\\Y.png,pneumonia,P2\nz,normal,\n"
        "p3/e.png,normal,P3\np4/e.png,normal,P4\n"
    )
    assert node.labels() == "n--p--"
    assert (len(report.refused), report.waiting) == (4, 0)
    assert node.archive.row(node.images()[3].id)["fold"] == fold_of("P2")
    node.table("file,label,patient\nc/y.png,normal,P5\n")
    assert node.images()[3].patient == node.archive.pseudonyms.patient("P5")


def test_findings_add_up_from_a_workbook_whose_columns_are_chosen(node):
    node.task = built_in_task("xray-findings")
    node.receive("A", 1)
    book = Workbook()
    for row in (["Report"], ["Ref", "Dx"], [1, "Mass"], [1, "PTX"]):
        book.active.append(row)
    book.save(path := node.folder / "upload")
    with pytest.raises(ChoiceNeededError) as question:
        label_from_table(node.archive, node.task, path)
    assert question.value.headings == ["Ref", "Dx"]
    choices = {"columns": {"accession": "ref", "label": "Dx"}, "mapping": {"ptx": "pneumothorax"}}
    label_from_table(node.archive, node.task, path, write=True, **choices)
    assert label_text(node.images()[0].label, node.task) == "mass|pneumothorax"


def test_an_upload_is_told_which_column_is_lacking_and_which_line_is_wrong(archive, tmp_path):
    task = built_in_task("xray-pneumonia")
    (path := tmp_path / "upload").write_text("Reports\nFile name,Result,MRN\na.png,normal,7\n")
    with pytest.raises(ChoiceNeededError, match="no column headed 'label'"):
        label_from_table(archive, task, path, name="The table")
    report = label_from_table(archive, task, path, name="The table", columns={"label": "Result"})
    assert [row.name for row in report.unmatched] == ["Line 3"]
