"""Text in the one typeface that exports embed: DejaVu Sans, which comes with matplotlib."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

REGULAR = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
BOLD = REGULAR.with_name("DejaVuSans-Bold.ttf")

CODES_EXPLAINED = "Characters that cannot be printed here are given by their Unicode numbers, in brackets."
# The font has Arabic and Hebrew letters, but they would be set unjoined and from left to right.
_RIGHT_TO_LEFT = ("R", "AL", "AN")


def printable(text: str) -> str:
    """With [U+5C71] in place of each character that would come out as a box, invisible or out of order."""
    return "".join(char if _can_print(char) else f"[U+{ord(char):04X}]" for char in _composed(text))


def needs_codes(text: str) -> bool:
    return not all(map(_can_print, _composed(text)))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", "\n".join(" ".join(line.split()) for line in text.splitlines()))


def _can_print(char: str) -> bool:
    is_in_order = unicodedata.bidirectional(char) not in _RIGHT_TO_LEFT
    return char == "\n" or (char.isprintable() and is_in_order and ord(char) in _code_points())


@cache
def _code_points() -> frozenset[int]:
    regular, bold = (FT2Font(str(path)).get_charmap() for path in (REGULAR, BOLD))
    # reportlab maps glyphs back to text in 16 bits, so copying a higher character gives a wrong one.
    return frozenset(point for point in regular.keys() & bold.keys() if point <= 0xFFFF)
