"""Body parts and views as scanners and their operators write them, turned into terms of the vocabulary."""

import re

from federation.imaging.dicom_tags import as_code
from federation.imaging.vocabulary import BODY_PARTS, VIEWS

_CHEST = re.compile(r"CHEST|TH?ORAX|\b(TORACE|LUNG[SE]?|POUMONS?|CXR)\b")
_ABBREVIATIONS = {"ABD": "ABDOMEN", "ABDO": "ABDOMEN", "CRANIUM": "SKULL", "FEET": "FOOT"}
#: These come first, as their names hold those of other views: "left lateral decubitus", "AP oblique".
_TURNED_VIEWS = {
    "DECUBITUS": re.compile(r"\b(DECUB\w*|[LR]LD)\b"),
    "OBLIQUE": re.compile(r"\b(OBL|OBLIQ\w*|[LR][APL]O)\b"),
}
_STRAIGHT_VIEWS = {
    "LATERAL": re.compile(r"\b([LR]?LAT|LATERAL\w*|SEITLICH|PROFIL|PERFIL|SWIMMERS?)\b"),
    "PA": re.compile(r"\b(P ?A|POSTER(O|IOR) ?ANTERIOR)\b"),
    "AP": re.compile(r"\b(A ?P|ANTER(O|IOR) ?POSTERIOR)\b"),
}
#: Longer than any tag that is read here may be.
_MOST_CHARACTERS = 128


def body_part_in(written: str) -> str:
    """Empty if none is named, or several: "NECK TO PELVIS" shows more than either."""
    if (code := as_code(written)) in BODY_PARTS:
        return code
    words = _words(written)
    if _CHEST.search(" ".join(words)):
        return "CHEST"
    forms = {form for word in words for form in (_ABBREVIATIONS.get(word, word), word.removesuffix("S"))}
    named = forms & BODY_PARTS
    return named.pop() if len(named) == 1 and "TO" not in words else ""


def view_in(written: str) -> str:
    """Empty if none is named, or several: "PA AND LAT" describes a study and not this image."""
    if (code := as_code(written)) in VIEWS:
        return code
    text = " ".join(_words(written))
    for views in (_TURNED_VIEWS, _STRAIGHT_VIEWS):
        if named := [view for view, spelling in views.items() if spelling.search(text)]:
            return named[0] if len(named) == 1 else ""
    return ""


def _words(written: str) -> list[str]:
    return re.findall(r"[A-Z]+", written[:_MOST_CHARACTERS].upper())
