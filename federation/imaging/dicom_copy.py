"""A DICOM dataset as a new file, built from what `dicom_profile` allows."""

import re
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.datadict import dictionary_VR, keyword_for_tag
from pydicom.encaps import encapsulate, generate_frames
from pydicom.errors import BytesLengthException
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import BaseTag

from federation.imaging import dicom_profile as profile
from federation.imaging.dicom import PIXEL_ELEMENTS
from federation.imaging.dicom_parsing import frame_count
from federation.imaging.dicom_tags import as_code, as_list
from federation.imaging.pseudonyms import Pseudonyms
from federation.imaging.scan import Facts
from federation.imaging.streams import bare_jpeg, bare_jpeg_2000

_NUMBER_TYPES = {"DS", "IS", "US", "SS", "US or SS", "UL", "SL", "FL", "FD", "AT"}
_UNITS = ("RescaleType", "ModalityLUTType")
#: Codes of anatomy: SNOMED's, in their new and old forms.
_CODE_PARTS = {"CodeValue": r"\d{6,18}|[A-Z]-[0-9A-F]{5}", "CodingSchemeDesignator": "SCT|SRT|SNM3|DCM"}


def dicom_copy(source: Dataset, facts: Facts, pseudonyms: Pseudonyms, patient: str) -> bytes:
    copy = _allowed(source, pseudonyms)
    copy.add(pixels := _pixels(source))
    copy.SOPClassUID = _standard_class(source)
    copy.SOPInstanceUID = copy.get("SOPInstanceUID") or pseudonyms.uid(sha256(pixels.value).hexdigest())
    copy.PatientID = copy.PatientName = patient
    copy.AccessionNumber = pseudonyms.accession(str(source.get("AccessionNumber") or ""))
    copy.Modality = facts.modality or "OT"
    # These may have been read from text that the copy does not have.
    for keyword, term in (("BodyPartExamined", facts.body_part), ("ViewPosition", facts.view)):
        if term or keyword in source:
            setattr(copy, keyword, term)
    if facts.view and facts.modality == "DX":
        # A view brings in the DX Positioning module, which needs this.
        copy.setdefault("PositionerType", "")
    copy.PatientIdentityRemoved = "YES"
    copy.LongitudinalTemporalInformationModified = "REMOVED"
    copy.DeidentificationMethod = "Conferra: basic profile, by allow-list, with keyed pseudonyms"
    copy.DeidentificationMethodCodeSequence = [method := Dataset()]
    method.CodeValue, method.CodingSchemeDesignator = "113100", "DCM"
    method.CodeMeaning = "Basic Application Confidentiality Profile"
    copy.file_meta = FileMetaDataset()
    syntax = source.file_meta.TransferSyntaxUID
    is_kept = syntax.is_compressed or not syntax.is_little_endian
    copy.file_meta.TransferSyntaxUID = syntax if is_kept else uid.ExplicitVRLittleEndian
    file = BytesIO()
    dcmwrite(file, copy, enforce_file_format=True)
    return file.getvalue()


def _standard_class(source: Dataset) -> uid.UID:
    stated = uid.UID(str(source.get("SOPClassUID") or source.file_meta.get("MediaStorageSOPClassUID", "")))
    return stated if stated.type == "SOP Class" else uid.SecondaryCaptureImageStorage


def _allowed(source: Dataset, pseudonyms: Pseudonyms) -> Dataset:
    copy = Dataset()
    # By tag, so that what is left out is never parsed.
    for tag in list(source.keys()):
        if not tag.is_private and (keyword := keyword_for_tag(tag)):
            # As in reading, a malformed value counts as absent.
            with suppress(TypeError, ValueError, OverflowError, BytesLengthException):
                if (element := _element(source, tag, keyword, pseudonyms)) is not None:
                    copy.add(element)
    return copy


def _element(source: Dataset, tag: BaseTag, keyword: str, pseudonyms: Pseudonyms) -> DataElement | None:
    # The dictionary's type decides, whatever type the file claims.
    kind = dictionary_VR(tag)
    value: Any
    if keyword in profile.EMPTIED:
        value = None
    elif keyword in profile.DUMMIES:
        value = profile.DUMMIES[keyword]
    elif keyword in profile.UIDS:
        value = [pseudonyms.uid(str(each)) for each in as_list(source[tag].value)]
    elif keyword in profile.SEQUENCES and source[tag].VR == "SQ":
        value = [_allowed(item, pseudonyms) for item in source[tag].value]
    elif keyword in profile.LOOKUP_TABLES:
        return source[tag] if profile.LOOKUP_TABLES[keyword] in source else None
    elif tag.group not in profile.TECHNICAL_GROUPS or keyword in profile.NOT_COPIED:
        return None
    elif kind in _NUMBER_TYPES:
        return _numbers(source[tag])
    elif kind == "CS" or keyword in _UNITS or keyword in _CODE_PARTS:
        value = [_term(keyword, str(each)) for each in as_list(source[tag].value)]
    else:
        return None
    return DataElement(tag, kind, value)


def _numbers(element: DataElement) -> DataElement | None:
    numbers = [float(each) for each in as_list(element.value)]
    if element.keyword in profile.COUNTERS and any(number > profile.MAX_COUNTER for number in numbers):
        return DataElement(element.tag, "IS", 0)
    return element


def _term(keyword: str, written: str) -> str:
    code = as_code(written)
    if keyword in _CODE_PARTS:
        return written if re.fullmatch(_CODE_PARTS[keyword], written) else "OTHER"
    if keyword in _UNITS:
        # US is "unspecified".
        return code and ("HU" if code.startswith(("HU", "HOUNSFIELD")) else "US")
    if keyword == "PatientOrientation":
        directions = re.match("[LRAPHF]{1,3}$|[LRAPHF]", code)
        return directions[0] if directions else ""
    return code and profile.TERMS.get(code, "OTHER")


def _pixels(source: Dataset) -> DataElement:
    """Only the frames that the header counts."""
    element = next(source[keyword] for keyword in PIXEL_ELEMENTS if source.get(keyword))
    syntax, count = source.file_meta.TransferSyntaxUID, frame_count(source)
    if not syntax.is_compressed:
        return DataElement(element.tag, element.VR, _native_pixels(source, element))
    frames = list(islice(generate_frames(element.value, number_of_frames=count), count))
    if syntax != uid.RLELossless:
        frames = list(map(bare_jpeg_2000 if syntax in uid.JPEG2000TransferSyntaxes else bare_jpeg, frames))
    return DataElement(element.tag, "OB", encapsulate(frames), is_undefined_length=True)


def _native_pixels(source: Dataset, element: DataElement) -> bytes:
    """Without unused high bits, where old files keep overlays."""
    length, bits = get_expected_length(source), source.BitsAllocated
    is_little_endian = source.file_meta.TransferSyntaxUID.is_little_endian
    # Big-endian words put an odd last byte after its padding.
    stored: bytes = element.value[: length if is_little_endian else length + length % 2]
    if element.keyword != "PixelData" or (unused := bits - source.BitsStored) <= 0:
        return stored
    kind = f"{'<' if is_little_endian else '>'}{'i' if source.PixelRepresentation else 'u'}{bits // 8}"
    return (np.frombuffer(stored, kind) << unused >> unused).astype(kind).tobytes()
