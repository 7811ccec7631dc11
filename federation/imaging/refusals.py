"""What a file is, in plain words, when it is not an image that we read."""

import re

from pydicom.uid import UID

TRUNCATED = "The file is truncated: its image data is incomplete. Copy or export it again."
DAMAGED = "The file is damaged or truncated, so its image cannot be decoded. Copy or export it again."
MISMATCHED = "The file is damaged: its compressed image is not the size that its header states."

_USE_INSTEAD = "Use a DICOM, PNG, JPEG, TIFF or BMP file."

SIGNATURES = {
    rb"%PDF-": "a PDF document",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive or an office document",
    rb"\x1f\x8b|7z\xbc\xaf|Rar!": "a compressed archive",
    rb"GIF8[79]a": "a GIF image",
    rb"RIFF....WEBP": "a WebP image",
    rb"....ftyp(hei|hev|mif1|msf1|avi)": "a HEIC or AVIF photo",
    rb"....ftyp|RIFF....AVI ": "a video",
    rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51": "a JPEG 2000 image outside DICOM",
    rb".{344}n[+i]1\x00": "a NIfTI volume",
    rb"\s*<": "a web page, SVG or XML document",
}

# Branches of the UID tree in PS3.6 table A-1; the first match wins.
_STORAGE = "1.2.840.10008.5.1.4.1.1"
_OBJECTS = {
    "1.2.840.10008.1.3.10": "the index of a disc (DICOMDIR), not an image. The images are in folders near it",
    f"{_STORAGE}.88": "a report, not an image",
    f"{_STORAGE}.104.1": "a PDF document, not an image",
    f"{_STORAGE}.104": "a document or 3D model, not an image",
    f"{_STORAGE}.9": "a waveform, such as an ECG, not an image",
    f"{_STORAGE}.11": "a presentation state (saved viewer settings), not an image",
    f"{_STORAGE}.481.2": "a radiotherapy dose grid, not a scan",
    f"{_STORAGE}.481.3": "a set of radiotherapy contours, not an image",
    f"{_STORAGE}.481.5": "a radiotherapy treatment plan, not an image",
    f"{_STORAGE}.481.8": "a radiotherapy treatment plan, not an image",
    **{f"{_STORAGE}.66.{kind}": "a segmentation, not a scan" for kind in (4, 5, 7, 8)},
    f"{_STORAGE}.77.1.6": "a whole-slide image. Export one field of view from it",
}
_CLASS_OF_MODALITY = {"RTDOSE": f"{_STORAGE}.481.2", "SEG": f"{_STORAGE}.66.4"}


def explain_other_format(data: bytes) -> str:
    for signature, name in SIGNATURES.items():
        if re.match(signature, data[:512], re.DOTALL):
            return f"The file is {name}. {_USE_INSTEAD}"
    return f"The file is not an image in a known format. {_USE_INSTEAD}"


def explain_other_object(sop_class: str, modality: str) -> str | None:
    """None if a DICOM object of this class may be a scan."""
    sop_class = _CLASS_OF_MODALITY.get(modality, sop_class)
    for branch, name in _OBJECTS.items():
        if f"{sop_class}.".startswith(f"{branch}."):
            return f"This DICOM file is {name}."
    return None


def explain_syntax(syntax: UID) -> str:
    advice = "Export it uncompressed, or as JPEG 2000 or JPEG-LS."
    # Only the standard's own names are repeated: an unknown UID is text from the file.
    if syntax.type != "Transfer Syntax":
        return f"This DICOM file uses a private or unknown transfer syntax. {advice}"
    kind = "a retired" if syntax.is_retired else "an unsupported"
    return f"This DICOM file uses {kind} transfer syntax, {syntax.name}. {advice}"
