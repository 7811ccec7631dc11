"""The DICOM study and patient that an export belongs to."""

import re
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC
from typing import NamedTuple

from pydicom.charset import python_encoding
from pydicom.uid import UID
from pydicom.valuerep import DA, TM

from federation.errors import ConferraError
from federation.imaging.dicom_parsing import has_dicom_prefix, parse, starts_with_dicom_element
from federation.imaging.dicom_tags import FrameTags
from federation.imaging.reader import read_image
from federation.reports.report import Report

#: By this a node knows our own objects when a PACS sends them back.
MANUFACTURER = "Conferra"

_NAMESPACE = uuid.UUID("5b0f6f0e-7c0b-4f5e-9d53-2f6c1f0a8e41")
#: What an archive matches on, and shows in its list of studies.
_COPIED_TEXT = (
    "PatientName",
    "PatientID",
    "IssuerOfPatientID",
    "AccessionNumber",
    "StudyID",
    "StudyDescription",
    "ReferringPhysicianName",
)


class Source(NamedTuple):
    """The UIDs by which an export refers to the original."""

    sop_class: str
    sop_instance: str
    series: str
    is_one_frame: bool


@dataclass(frozen=True)
class Study:
    uid: str = field(repr=False)
    #: Patient and study attributes by keyword, as decoded text.
    attributes: dict[str, str] = field(repr=False)
    character_sets: tuple[str, ...] = ()
    source: Source | None = field(default=None, repr=False)
    #: The original names no character set, so only its own PACS knows what its bytes beyond ASCII mean.
    keeps_bytes: bool = False


def stable_uid(report: Report, purpose: str) -> str:
    """The time keeps apart the cases of two portals that have the same id. The form is that of PS3.5 B.2."""
    name = f"{report.case_id} {report.created.astimezone(UTC).isoformat()} {purpose}"
    return f"2.25.{uuid.uuid5(_NAMESPACE, name).int}"


def study_for(report: Report, original: bytes | None) -> Study:
    return _new_study(report) if original is None else _study_of(original)


def _new_study(report: Report) -> Study:
    created = report.created.astimezone(UTC)
    attributes = {
        "StudyDate": f"{created:%Y%m%d}",
        "StudyTime": f"{created:%H%M%S}",
        "StudyDescription": "Conferra research case",
    }
    return Study(stable_uid(report, "study"), attributes)


def _study_of(original: bytes) -> Study:
    if not (has_dicom_prefix(original) or starts_with_dicom_element(original)):
        raise ConferraError(
            "The original is not a DICOM file, so it has no study to join. Export without an original."
        )
    # This refuses what is damaged or is no image, and stops pydicom's warnings from quoting the header.
    read_image(original)
    # An export may go anywhere, so it must name its character set.
    return replace(study_in_header(original), keeps_bytes=False)


def study_in_header(original: bytes) -> Study:
    """Whether or not the pixels can be read, so that a report can say that they cannot."""
    tags = FrameTags(parse(original), 0)
    frames = max([1, *tags.numbers("NumberOfFrames")])
    study, sop_class, sop_instance, series = (
        _uid(tags, keyword)
        for keyword in ("StudyInstanceUID", "SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID")
    )
    attributes = {keyword: _text(tags, keyword) for keyword in _COPIED_TEXT} | {
        "PatientSex": {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}.get(tags.code("PatientSex")),
        "PatientBirthDate": _moment(tags, "PatientBirthDate", DA, "[-./]"),
        "StudyDate": _moment(tags, "StudyDate", DA, "[-./]"),
        "StudyTime": _moment(tags, "StudyTime", TM, ":"),
    }
    given = {keyword: value for keyword, value in attributes.items() if value}
    source = Source(sop_class, sop_instance, series, frames == 1)
    return Study(study, given, _character_sets(tags), source, not tags.values("SpecificCharacterSet"))


def _text(tags: FrameTags, keyword: str) -> str:
    return "\\".join(map(str, tags.values(keyword)))


def _uid(tags: FrameTags, keyword: str) -> str:
    """A malformed UID would make the export invalid, and a mended one would name something else."""
    value = _text(tags, keyword)
    if UID(value).is_valid and value.startswith(("0.", "1.", "2.")):
        return value
    raise ConferraError(
        f"The original has no valid {keyword}, so nothing can refer to it. Export without it."
    )


def _moment(tags: FrameTags, keyword: str, kind: type[DA | TM], separators: str) -> str:
    """Without the separators of old exports; empty if it is no date or time."""
    value = re.sub(separators, "", _text(tags, keyword))
    try:
        kind(value)
    except ValueError:
        return ""
    return value


def _character_sets(tags: FrameTags) -> tuple[str, ...]:
    """Empty unless the original names standard ones."""
    names = tuple(tags.values("SpecificCharacterSet"))
    return names if all(name in python_encoding for name in names) and names != ("ISO_IR 6",) else ()
