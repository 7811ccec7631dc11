"""Age and sex from a training file's DICOM tags, which de-identification removes."""

from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import pydicom

_KEYWORDS = {"age": "PatientAge", "sex": "PatientSex"}
#: What de-identification leaves, and the sex "other", which a table may know better.
_SAYS_NOTHING = {"", "000Y", "000D", "O", "U"}

TAGGED = frozenset(_KEYWORDS)


def tagged_cells(file: Path | BinaryIO, surely_dicom: bool, **others: str) -> dict[str, str]:
    """By variable name, and under its own name each keyword in `others`.

    Only for a file that has been read as an image, and so is within the limits.
    """
    cells = _read_tags(file, surely_dicom, _KEYWORDS | others)
    return {name: cell for name, cell in cells.items() if cell not in _SAYS_NOTHING}


def _read_tags(file: Path | BinaryIO, surely_dicom: bool, keywords: Mapping[str, str]) -> dict[str, str]:
    try:
        tags = pydicom.dcmread(
            file, stop_before_pixels=True, specific_tags=list(keywords.values()), force=surely_dicom
        )
        # Raw values, since pydicom's warnings about a malformed one would quote it.
        raw = {name: tags.get_item(keyword) for name, keyword in keywords.items()}
        return {
            name: tag.value.decode(errors="replace").strip(" \0")
            for name, tag in raw.items()
            if tag and tag.value
        }
    except Exception:
        # It is no DICOM file, and pydicom raises almost any type.
        return {}
