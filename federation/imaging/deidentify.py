"""An image file as a copy that names no one and reads to the same pixels."""

from dataclasses import dataclass, field

from federation.errors import UnreadableImageError
from federation.imaging.burned_in import sign_of_burned_in_text
from federation.imaging.dicom_copy import dicom_copy
from federation.imaging.dicom_parsing import parse
from federation.imaging.pseudonyms import Pseudonyms
from federation.imaging.raster_copy import raster_copy
from federation.imaging.scan import ImageFile


@dataclass(frozen=True)
class Copy:
    data: bytes = field(repr=False)
    suffix: str
    # Pseudonyms, each empty if the file has no such identifier.
    patient: str = ""
    accession: str = ""
    study_uid: str = ""
    series_uid: str = ""
    instance_uid: str = ""
    #: Why the pixels themselves may identify someone. The copy's pixels are the source's.
    burned_in: str = ""


def deidentify(data: bytes, image: ImageFile, pseudonyms: Pseudonyms, patient: str | None = None) -> Copy:
    """`image` is `read_image(data)`. `patient` is a pseudonym to use in place of the file's own patient's."""
    patient = pseudonyms.patient(image.patient_id) if patient is None else patient
    facts = image.scans[0].facts
    try:
        if not facts.is_dicom:
            return Copy(*raster_copy(data, image.scans), patient)
        source = parse(data)
        accession = pseudonyms.accession(str(source.get("AccessionNumber") or ""))
        study, series, instance = (
            pseudonyms.uid(str(source.get(f"{level}InstanceUID") or ""))
            for level in ("Study", "Series", "SOP")
        )
        burned_in = sign_of_burned_in_text(source, image.scans[0])
        copy = dicom_copy(source, facts, pseudonyms, patient)
    except Exception:
        # As in reading, the libraries raise almost any type, with messages that quote the file.
        raise UnreadableImageError("The file is damaged, so it cannot be de-identified.") from None
    return Copy(copy, ".dcm", patient, accession, study, series, instance, burned_in)
