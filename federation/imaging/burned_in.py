"""What a DICOM header tells about names or faces in the pixels. The pixels are not searched."""

from pydicom import Dataset

from federation.imaging.dicom_tags import FrameTags
from federation.imaging.scan import Scan

_SCREEN_TYPES = ("SCREEN", "DOSEINFO", "DOSEREPORT", "CTSOM5PROT", "CTSOM7PROT")
#: By ConversionType. WSD is left out: converters give it to any plain image that they wrap.
_CAPTURES = {
    "DF": "a digitised film",
    "DV": "a video capture",
    "SD": "a scanned page",
    "SI": "a scanned image",
}
_LABELLED_MODALITIES = {
    "US": "an ultrasound image",
    "IVUS": "an ultrasound image",
    "ES": "an endoscopy image",
}
_GREY_MODALITIES = {"CR", "DX", "RG", "CT"}
_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
_OVERLAY_BITS_ALLOCATED = 0x0100


def sign_of_burned_in_text(dataset: Dataset, scan: Scan) -> str:
    """A reason for a person to look at the image first, or an empty string."""
    tags = FrameTags(dataset, 0)
    if scan.facts.has_burned_in_text:
        return "The file says that text, such as a name, is burned into its pixels."
    if tags.code("RecognizableVisualFeatures") == "YES":
        return "The file says that the patient can be recognised from the image."
    if dataset.file_meta.TransferSyntaxUID.is_compressed and _has_overlay_in_pixels(dataset):
        return "The file keeps an overlay, which may hold text, inside its compressed pixels."
    if tags.code("BurnedInAnnotation") != "NO" and (kind := _labelled_kind(tags, scan)):
        return f"This is {kind}. These often have a name burned into their pixels."
    return ""


def _has_overlay_in_pixels(dataset: Dataset) -> bool:
    depths = (dataset.get((group, _OVERLAY_BITS_ALLOCATED)) for group in _OVERLAY_GROUPS)
    return any(depth is not None and depth.value not in (None, 1) for depth in depths)


def _labelled_kind(tags: FrameTags, scan: Scan) -> str | None:
    if any(word.startswith(_SCREEN_TYPES) for word in tags.codes("ImageType")):
        return "a screen capture"
    if scan.is_colour and scan.facts.modality in _GREY_MODALITIES:
        return "a colour capture from a viewer"
    return _CAPTURES.get(tags.code("ConversionType")) or _LABELLED_MODALITIES.get(scan.facts.modality)
