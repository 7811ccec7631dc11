"""The one way from a file's bytes to pixels, for training, inference and display alike."""

import logging
import warnings

from federation.errors import UnreadableImageError
from federation.imaging import limits, refusals
from federation.imaging.dicom import read_dicom
from federation.imaging.dicom_parsing import has_dicom_prefix, starts_with_dicom_element
from federation.imaging.raster import is_raster, read_raster
from federation.imaging.scan import ImageFile

__all__ = ["ImageFile", "read_image"]


def read_image(data: bytes) -> ImageFile:
    """Decode every frame or page, or raise UnreadableImageError with the cause. The content decides."""
    if not data:
        raise UnreadableImageError("The file is empty.")
    limits.check_file_size(len(data))
    _silence_parsers()
    try:
        # DICOM comes first because its preamble may be a TIFF header.
        if has_dicom_prefix(data) or starts_with_dicom_element(data):
            return read_dicom(data)
        if is_raster(data):
            return read_raster(data)
    except UnreadableImageError:
        raise
    except Exception:
        # On bad input the parsers raise almost any type, with messages that quote the file.
        raise UnreadableImageError(refusals.DAMAGED) from None
    raise UnreadableImageError(refusals.explain_other_format(data))


def _silence_parsers() -> None:
    """Their warnings and logs quote tag values.

    `catch_warnings` is not thread-safe, so the filter stays on. It is renewed on each read because
    other libraries reset the filters.
    """
    warnings.filterwarnings("ignore", module=r"(pydicom|PIL)(\.|$)")
    for name in ("pydicom", "PIL.TiffImagePlugin"):
        # Setting a level visits every logger, of which torch has hundreds.
        if (logger := logging.getLogger(name)).level != logging.CRITICAL:
            logger.setLevel(logging.CRITICAL)
