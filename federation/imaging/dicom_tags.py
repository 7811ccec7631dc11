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
                is_many = isinstance(value, Sequence) and not isinstance(value, str | bytes)
                return list(value) if is_many else [value]
        return []

    def numbers(self, keyword: str) -> list[float]:
        try:
            numbers = [float(value) for value in self.values(keyword)]
        except (TypeError, ValueError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def codes(self, keyword: str) -> list[str]:
        """In capitals without spacing or punctuation, so that "c-spine" is CSPINE."""
        return [re.sub(r"[\W_]", "", str(value)).upper() for value in self.values(keyword)]

    def code(self, keyword: str) -> str:
        return next(iter(self.codes(keyword)), "")
