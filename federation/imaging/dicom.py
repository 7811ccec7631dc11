"""A DICOM file to scans: stored values, then modality units, then the window and polarity to show."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut
from pydicom.uid import UID

from federation.errors import UnreadableImageError
from federation.imaging import dicom_grey, refusals
from federation.imaging.dicom_decoding import READABLE_SYNTAXES, decode_frames
from federation.imaging.dicom_facts import read_facts
from federation.imaging.dicom_parsing import check_stated_size, parse
from federation.imaging.dicom_tags import FrameTags
from federation.imaging.samples import grey_if_colourless
from federation.imaging.scan import Facts, ImageFile, Scan

PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SAMPLES_PER_PIXEL = {
    **dict.fromkeys(("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"), 1),
    **dict.fromkeys(("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT"), 3),
}


def read_dicom(data: bytes) -> ImageFile:
    dataset = parse(data)
    _check_is_readable_scan(dataset)
    frames = enumerate(decode_frames(dataset))
    return ImageFile(
        scans=tuple(_to_scan(stored, FrameTags(dataset, index)) for index, stored in frames),
        patient_id=str(dataset.get("PatientID") or "").strip(),
        series_uid=str(dataset.get("SeriesInstanceUID") or ""),
    )


def _check_is_readable_scan(dataset: Dataset) -> None:
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or UID("")
    if reason := refusals.explain_other_object(sop_class, str(dataset.get("Modality"))):
        raise UnreadableImageError(reason)
    if (syntax := dataset.file_meta.TransferSyntaxUID) not in READABLE_SYNTAXES:
        raise UnreadableImageError(refusals.explain_syntax(syntax))
    if not any(dataset.get(keyword) for keyword in PIXEL_ELEMENTS):
        # pydicom returns an empty dataset when a file ends inside compressed pixel data.
        should_have_pixels = not dataset or "Rows" in dataset or "Image Storage" in sop_class.name
        raise UnreadableImageError(
            refusals.TRUNCATED if should_have_pixels else "This DICOM file holds no image."
        )
    check_stated_size(dataset)
    if _SAMPLES_PER_PIXEL.get(dataset.PhotometricInterpretation) != dataset.SamplesPerPixel:
        raise UnreadableImageError(
            "This DICOM file's colour model (PhotometricInterpretation) is not supported. "
            "Export it as grey or RGB."
        )


def _to_scan(stored: np.ndarray, tags: FrameTags) -> Scan:
    facts = read_facts(tags)
    if tags.dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        return _grey_scan(stored, tags, facts)
    return Scan(grey_if_colourless(_to_rgb(stored, tags.dataset)), facts=facts)


def _grey_scan(stored: np.ndarray, tags: FrameTags, facts: Facts) -> Scan:
    pixels = dicom_grey.to_modality_units(stored, tags)
    # A model windows Hounsfield units itself, so no curve may be baked into them.
    if not facts.is_hounsfield and (curved := dicom_grey.apply_voi_curve(pixels, tags)):
        pixels, window = curved
    else:
        window = dicom_grey.stated_window(tags) or dicom_grey.automatic_window(stored, pixels, tags, facts)
    # A MONOCHROME1 radiograph also says INVERSE; both tags describe the same one inversion.
    inverted = (
        tags.code("PhotometricInterpretation") == "MONOCHROME1"
        or tags.code("PresentationLUTShape") == "INVERSE"
    )
    return Scan(pixels, window, inverted, facts)


def _to_rgb(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        # Some palettes keep 8-bit entries in 16-bit words.
        spare_bits = 8 if colours.max() > 255 else 0
    else:
        colours, spare_bits = stored, max(dataset.BitsStored - 8, 0)
    return (colours >> spare_bits).astype(np.uint8)
