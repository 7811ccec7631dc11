"""When two spellings mean the same."""

import re
import unicodedata
from enum import StrEnum
from functools import lru_cache
from typing import Self

NO_FINDING = "no finding"
FINDING_SEPARATORS = "|;,\n"
#: Stands for a formula that was saved without its result, as programs other than spreadsheets do.
UNCALCULATED = "#UNCALCULATED"

_ERROR_CELL = re.compile(r"#(N/A|NV|[^\W\d]+(/0)?[!?])|#+")
_UNKNOWN = {"", "na", "n/a", "n.a.", "nan", "null", "unknown", "missing", "not known", "?", ".", "#n/a"}


def label_key(label: str) -> str:
    """Labels that differ only in case, spacing, hyphens or underscores are one label."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label)).strip().casefold()


class LenientEnum(StrEnum):
    """Takes a value as people write it: "X-ray", "CT", "One label"."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        typed = label_key(str(value)).replace(" ", "")
        return next((each for each in cls if label_key(each).replace(" ", "") == typed), None)


@lru_cache(1024)
def squeezed(heading: str) -> str:
    """In lower case, with only the letters and digits left."""
    return re.sub(r"[\W_]+", "", heading).casefold()


def is_unknown(cell: str) -> bool:
    """Whether a cell is empty, or says so."""
    return label_key(cell) in _UNKNOWN


def is_error(cell: str) -> bool:
    """Whether a cell holds a spreadsheet's error, such as #REF! or #DIV/0!."""
    return bool(_ERROR_CELL.fullmatch(cell))


def means_no_finding(written: str) -> bool:
    return squeezed(written) in {"nofinding", "nofindings", "none", "normal", "healthy", "negative"}


@lru_cache(1024)
def yes_or_no(cell: str) -> bool | None:
    """None if the cell says neither."""
    word = re.sub(r"[.,]0+$", "", unicodedata.normalize("NFKC", cell).strip().casefold())
    if word in {"1", "yes", "y", "true", "positive", "pos", "present", "presence", "+"}:
        return True
    if word in {"0", "no", "n", "false", "negative", "neg", "absent", "absence"}:
        return False
    return None
