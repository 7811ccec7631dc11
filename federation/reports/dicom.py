"""A case as DICOM objects, for an archive or a viewer."""

from importlib.metadata import version
from io import BytesIO
from typing import Any

from highdicom.coding_schemes import CodingSchemeIdentificationItem
from highdicom.sc import SCImage
from highdicom.sr import ComprehensiveSR
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from federation.reports import wording
from federation.reports.dicom_content import PRIVATE_SCHEME, content_tree, plain
from federation.reports.dicom_study import MANUFACTURER, Source, Study, stable_uid, study_for
from federation.reports.report import Report
from federation.reports.sheet import sheet

_UTF_8 = "ISO_IR 192"
#: High, so that viewers list these after the study's own series.
_REPORT_SERIES, _CAPTURE_SERIES = 9001, 9002


def structured_report(report: Report, original: bytes | None) -> bytes:
    """A Comprehensive SR, in the original's study or else in the case's own."""
    return report_in(study_for(report, original), report)


def secondary_capture(report: Report, original: bytes | None) -> bytes:
    """One colour image of the result and the overlays, in the same study as the structured report."""
    return capture_in(study_for(report, original), report)


def report_in(study: Study, report: Report) -> bytes:
    document = ComprehensiveSR(
        evidence=[_evidence(study)],
        content=content_tree(report, study.source),
        is_complete=True,
        is_final=False,
        is_verified=False,
        coding_schemes=[CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="Conferra")],
        **_series(report, study, _REPORT_SERIES, "report"),
    )
    if study.source:
        [series] = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        series.ReferencedSOPSequence = [_reference(study.source)]
    else:
        document.pop("CurrentRequestedProcedureEvidenceSequence", None)
        document.pop("PertinentOtherEvidenceSequence", None)
    return _filed(document, study)


def capture_in(study: Study, report: Report) -> bytes:
    capture = SCImage(
        pixel_array=sheet(report),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=study.uid,
        **_series(report, study, _CAPTURE_SERIES, "image"),
    )
    # highdicom insists on an orientation, but a sheet of panels has none and a viewer would label its edges.
    capture.PatientOrientation = []
    # Present but empty means unknown; it may be absent only for a body part known to be unpaired.
    capture.Laterality = ""
    if report.has_burned_in_text:
        # Whoever de-identifies the study later goes by this tag.
        capture.BurnedInAnnotation = "YES"
    comments = [*wording.notices(report), wording.UNVERIFIED, f"Model version {report.model_version}."]
    capture.ImageComments = plain(" ".join(comments))
    if study.source:
        capture.SourceImageSequence = [_reference(study.source)]
    return _filed(capture, study)


def _series(report: Report, study: Study, number: int, kind: str) -> dict[str, Any]:
    name = f"synthetic {kind}" if report.synthetic else kind
    return {
        "series_instance_uid": stable_uid(report, f"{kind} in {study.uid}"),
        "series_number": number,
        "series_description": f"{MANUFACTURER} {name}: research, not a medical device",
        # Always new: a review or an overlay may have been added, and archives ignore a UID that they know.
        "sop_instance_uid": generate_uid(prefix=None),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": "Conferra",
        "software_versions": version("conferra"),
    }


def _evidence(study: Study) -> Dataset:
    """A blank stand-in for the original.

    highdicom needs evidence even when there is none, fails on missing attributes and on retired or private
    SOP classes, and quotes the patient's name in warnings.
    """
    evidence = Dataset()
    evidence.StudyInstanceUID = study.uid
    evidence.SOPClassUID = SecondaryCaptureImageStorage
    evidence.SOPInstanceUID = study.source.sop_instance if study.source else generate_uid(prefix=None)
    evidence.SeriesInstanceUID = study.source.series if study.source else generate_uid(prefix=None)
    patient = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex")
    for keyword in (*patient, "AccessionNumber", "StudyID", "StudyDate", "StudyTime"):
        setattr(evidence, keyword, None)
    return evidence


def _reference(source: Source) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = source.sop_class
    item.ReferencedSOPInstanceUID = source.sop_instance
    return item


def _filed(dataset: Dataset, study: Study) -> bytes:
    """Under the study's patient, in the original's character set unless our own text needs more."""
    texts = (str(element.value) for element in dataset.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR)
    if not all(text.isascii() for text in texts):
        dataset.SpecificCharacterSet = _UTF_8
    elif study.character_sets:
        dataset.SpecificCharacterSet = list(study.character_sets)
    elif not (study.keeps_bytes or all(value.isascii() for value in study.attributes.values())):
        dataset.SpecificCharacterSet = _UTF_8
    for keyword, value in study.attributes.items():
        setattr(dataset, keyword, value)
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
