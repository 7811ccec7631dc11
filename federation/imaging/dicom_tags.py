"""The tags that apply to one frame, wherever the file keeps them."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset
from pydicom.errors import BytesLengthException

# The functional groups in which enhanced objects keep what classic ones have at the top level.
_MACROS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "FrameAnatomySequence",
    "CTImageFrameTypeSequence",
)


def as_list(value: Any) -> list[Any]:
    if value in (None, ""):
        return []
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def as_code(written: str) -> str:
    """In capitals without spacing or punctuation, so that "c-spine" is CSPINE."""
    return re.sub(r"[\W_]", "", written).upper()


class FrameTags:
    """Looks in the frame's own groups, then the shared ones, then the dataset.

    A malformed value counts as absent: a bad optional tag is no reason to refuse good pixels.
    """

    def __init__(self, dataset: Dataset, index: int) -> None:
        self.dataset = dataset
        groups = [
            *(dataset.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1],
            *(dataset.get("SharedFunctionalGroupsSequence") or [])[:1],
        ]
        self._sources = [group[macro][0] for group in groups for macro in _MACROS if group.get(macro)]
        self._sources.append(dataset)

    def values(self, keyword: str) -> list[Any]:
        for source in self._sources:
            try:
                value = source.get(keyword)
            except (ValueError, BytesLengthException):
                continue
            if value not in (None, ""):
                return as_list(value)
        return []

    def numbers(self, keyword: str) -> list[float]:
        try:
            numbers = [float(value) for value in self.values(keyword)]
        except (TypeError, ValueError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def codes(self, keyword: str) -> list[str]:
        return [as_code(str(value)) for value in self.values(keyword)]

    def texts(self, keyword: str) -> list[str]:
        """Of a sequence of codes, their meanings."""
        values = self.values(keyword)
        return [str(each.get("CodeMeaning", "") if isinstance(each, Dataset) else each) for each in values]

    def code(self, keyword: str) -> str:
        return next(iter(self.codes(keyword)), "")
