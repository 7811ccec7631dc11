"""What can be told from a received object before its pixels are decoded."""

from dataclasses import dataclass, field

from federation.errors import UnreadableImageError
from federation.imaging import refusals
from federation.imaging.dicom_parsing import parse
from federation.imaging.dicom_tags import FrameTags
from federation.reports.dicom_study import MANUFACTURER

#: Those that make images one at a time. With any other, more of the series may be on its way.
_SINGLE_IMAGE_MODALITIES = {"CR", "DX", "RG", "GM", "SM", "XC"}
#: If a PACS corrects one of these and sends the image again, it is a new question.
_ASKED = ("SOPInstanceUID", "PatientAge", "PatientSex", "PatientBirthDate")


@dataclass(frozen=True)
class Header:
    #: False for reports, presentation states and the like, and for our own overlays.
    is_patient_image: bool
    comes_alone: bool
    #: The patient, study and series.
    series: tuple[str, ...] = field(repr=False)
    instance: tuple[str, ...] = field(repr=False)


def header_of(data: bytes) -> Header:
    try:
        tags = FrameTags(dataset := parse(data), 0)
        sop_class = dataset.get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID
        is_image = "Rows" in dataset or "Image Storage" in sop_class.name
        is_ours = is_conferras(str(dataset.get("Manufacturer")), str(dataset.get("SeriesDescription")))
        series = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "SeriesInstanceUID")
        return Header(
            is_patient_image=is_image and not is_ours,
            comes_alone=tags.code("Modality") in _SINGLE_IMAGE_MODALITIES,
            series=tuple(str(tags.values(keyword)) for keyword in series),
            instance=tuple(str(tags.values(keyword)) for keyword in _ASKED),
        )
    except UnreadableImageError:
        raise
    except Exception:
        # pydicom raises almost any type, with messages that quote the file.
        raise UnreadableImageError(refusals.DAMAGED) from None


def is_conferras(manufacturer: str, series_description: str) -> bool:
    """Either is enough, since a router may rewrite one of them."""
    return manufacturer == MANUFACTURER or series_description.startswith(f"{MANUFACTURER} ")
