from dataclasses import replace
from datetime import timedelta, timezone
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread, uid

from federation.errors import ConferraError, UnreadableImageError
from federation.imaging.display import to_png
from federation.imaging.reader import read_image
from federation.models.card import RESEARCH_NOTICE
from federation.models.opinion import Status
from federation.reports.dicom import secondary_capture, structured_report
from tests.dicom_files import make_dicom

both_exports = pytest.mark.parametrize("export", [structured_report, secondary_capture])
IDENTITY = {
    "StudyInstanceUID": "1.2.3.4",
    "PatientName": "Test^Patient",
    "PatientID": "ID-1",
    "IssuerOfPatientID": "Hospital A",
    "PatientBirthDate": "19700102",
    "PatientSex": "F",
    "AccessionNumber": "ACC-1",
    "StudyID": "7",
    "StudyDate": "20250301",
    "StudyTime": "081500",
    "ReferringPhysicianName": "Test^Referrer",
}


def original(**tags):
    usual = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": "1.2.3.4.5.6",
        "SeriesInstanceUID": "1.2.3.4.5",
    }
    return make_dicom(np.eye(8, dtype=np.uint8), **IDENTITY | usual | tags)


def read(data):
    return dcmread(BytesIO(data))


def texts(document, meaning):
    items = document.ContentSequence
    return [item.TextValue for item in items if item.ConceptNameCodeSequence[0].CodeMeaning == meaning]


def scores(document):
    scored = (item for item in document.ContentSequence if "ContentSequence" in item)
    return {item.TextValue: item.ContentSequence[0].MeasuredValueSequence[0].NumericValue for item in scored}


@both_exports
@pytest.mark.parametrize("given", [None, original()], ids=["alone", "joined"])
def test_every_kind_of_case_is_valid(export, given, report, series_report, validator_errors):
    declined = replace(report, status=Status.DECLINED, label=None, probabilities=None, overlays=[], notes=[])
    awkward = replace(report, synthetic=True, clinician_note="山 \\ \x00\x1b\ttab\nline", headline="W" * 300)
    for case in (report, series_report, declined, awkward):
        assert validator_errors(export(case, given)) == []


def test_the_structured_report_states_the_result_and_its_standing(report):
    document = read(structured_report(report, None))
    assert (document.VerificationFlag, document.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert texts(document, "Notice") == [RESEARCH_NOTICE]
    assert texts(document, "Algorithm Version") == ["c0ffee123456"]
    assert texts(document, "Conclusion") == ["Suggests pneumonia."]
    assert texts(document, "Finding") == ["pneumonia"]
    assert texts(document, "Clinician's note") == ["More like atelectasis."]
    assert scores(document) == {"pneumonia": 92, "normal": 8}


def test_the_structured_report_is_never_certain(report):
    certain = replace(report, probabilities={"normal": 0.0, "pneumonia": 1.0})
    assert scores(read(structured_report(certain, None))) == {"pneumonia": 99.9, "normal": 0.1}


def test_a_series_has_a_ranking_and_no_finding(series_report):
    document = read(structured_report(series_report, None))
    assert texts(document, "Finding") == []
    assert list(scores(document)) == [f"Slice {number}" for number in range(1, 11)]
    assert "3 skipped" in texts(document, "Comment")[0]


def test_the_capture_shows_the_overlay_under_a_notice(report):
    capture = read(secondary_capture(report, None))
    for words in (RESEARCH_NOTICE, "unverified", "c0ffee123456"):
        assert words in capture.ImageComments
    assert (capture.pixel_array == (200, 30, 30)).all(axis=2).sum() == 640 * 427
    assert (capture.pixel_array[:50] == (255, 200, 87)).all(axis=2).sum() > 500


@both_exports
def test_synthetic_is_called_synthetic(export, report):
    data = export(replace(report, synthetic=True), None)
    assert "synthetic" in read(data).SeriesDescription
    assert b"drawn images" in data
    assert b"ynthetic" not in export(report, None)


@both_exports
def test_alone_an_export_names_no_patient_and_refers_to_nothing(export, report):
    data = export(report, None)
    dataset = read(data)
    assert not any(
        [dataset.PatientName, dataset.PatientID, dataset.PatientBirthDate, dataset.AccessionNumber]
    )
    assert report.reference.encode() not in data
    assert "ReferencedSOPInstanceUID" not in {element.keyword for element in dataset.iterall()}


def test_a_case_keeps_its_own_study_and_each_export_is_a_new_instance(report):
    elsewhere = replace(report, created=report.created.astimezone(timezone(timedelta(hours=9))), agrees=True)
    first, again = read(structured_report(report, None)), read(structured_report(elsewhere, None))
    capture, other = (
        read(secondary_capture(report, None)),
        read(structured_report(replace(report, case_id="2"), None)),
    )
    assert (
        first.StudyInstanceUID == again.StudyInstanceUID == capture.StudyInstanceUID != other.StudyInstanceUID
    )
    assert first.SeriesInstanceUID == again.SeriesInstanceUID != capture.SeriesInstanceUID
    assert first.SOPInstanceUID != again.SOPInstanceUID


@both_exports
def test_an_export_joins_the_original_and_refers_to_it(export, report):
    dataset = read(export(report, original()))
    assert {keyword: str(dataset.get(keyword)) for keyword in IDENTITY} == IDENTITY
    assert dataset.SeriesInstanceUID not in ("1.2.3.4.5", read(export(report, None)).SeriesInstanceUID)
    references = {
        element.value
        for element in dataset.iterall()
        if element.keyword.startswith("ReferencedSOP") and element.VR == "UI"
    }
    assert references == {uid.CTImageStorage, "1.2.3.4.5.6"}


NAMES = [
    ("ISO_IR 100", "Prüfung^Größe"),
    ("ISO_IR 144", "Тест^Пациент"),
    ("ISO_IR 192", "Test^Patient=試験^患者"),
    ("GB18030", "Test^Patient=测试^患者"),
    (["", "ISO 2022 IR 87"], "Test^Patient=試験^患者"),
]


@both_exports
@pytest.mark.parametrize(("character_set", "name"), NAMES)
def test_the_character_set_is_kept(export, character_set, name, report):
    given = original(SpecificCharacterSet=character_set, PatientName=name)
    dataset = read(export(report, given))
    assert dataset.SpecificCharacterSet == character_set
    assert dataset.get_item("PatientName").value == read(given).get_item("PatientName").value


@pytest.mark.parametrize(("character_set", "name"), NAMES)
def test_a_note_in_another_script_spoils_neither_itself_nor_the_name(
    character_set, name, report, validator_errors
):
    given = original(SpecificCharacterSet=character_set, PatientName=name)
    data = structured_report(replace(report, clinician_note="Σημείωση ≥ 5"), given)
    assert read(data).PatientName == name
    assert texts(read(data), "Clinician's note") == ["Σημείωση ≥ 5"]
    assert validator_errors(data) == []


@both_exports
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (dict.fromkeys(IDENTITY.keys() - {"StudyInstanceUID"}), {"PatientID": "", "StudyDate": ""}),
        (
            {"StudyDate": "1997.04.24", "StudyTime": "14:04:38"},
            {"StudyDate": "19970424", "StudyTime": "140438"},
        ),
        ({"PatientBirthDate": "00000000", "PatientSex": "U"}, {"PatientBirthDate": "", "PatientSex": ""}),
        ({"PatientSex": "Male"}, {"PatientSex": "M"}),
        ({"PatientName": "Prüfung^Größe"}, {"PatientName": "Prüfung^Größe"}),
        ({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.6"}, {"PatientID": "ID-1"}),
    ],
    ids=["missing", "old dates", "placeholders", "spelt out", "undeclared Latin-1", "retired class"],
)
def test_a_sloppy_original_gives_a_valid_export(export, tags, expected, report, validator_errors):
    data = export(report, original(**tags))
    assert {keyword: read(data).get(keyword) for keyword in expected} == expected
    assert validator_errors(data) == []


@both_exports
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"", "not a DICOM file"),
        (to_png(np.eye(8, dtype=np.uint8)), "not a DICOM file"),
        (original()[:-20], "truncated"),
        (original(StudyInstanceUID=None), "no valid StudyInstanceUID"),
        (original(StudyInstanceUID="999.1"), "no valid StudyInstanceUID"),
        (original(SeriesInstanceUID=""), "no valid SeriesInstanceUID"),
    ],
    ids=["empty", "PNG", "truncated", "no study", "illegal UID", "no series"],
)
def test_an_original_that_cannot_be_joined_is_refused(export, given, cause, report):
    with pytest.raises(ConferraError, match=cause):
        export(report, given)


@both_exports
def test_real_originals_give_valid_exports(export, report, shared_data, validator_errors):
    errors = {}
    for path in sorted(shared_data.glob("formats/*/*.dcm")):
        given = path.read_bytes()
        try:
            read_image(given)
        except UnreadableImageError:
            continue
        header = dcmread(path, force=True, stop_before_pixels=True)
        if not header.get("StudyInstanceUID", "").startswith(("1.", "2.")):
            with pytest.raises(ConferraError, match="no valid StudyInstanceUID"):
                export(report, given)
            continue
        data = export(report, given)
        assert read(data).StudyInstanceUID == header.StudyInstanceUID
        assert read(data).PatientID == header.get("PatientID", "")
        errors[path.name] = validator_errors(data)
    assert len(errors) > 30
    assert {name: lines for name, lines in errors.items() if lines} == {}
