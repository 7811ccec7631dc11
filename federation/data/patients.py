"""When two spellings mean one patient."""

import re
import unicodedata


def patient_key(written: str) -> str:
    """A patient id without case, accents, spacing, punctuation, leading zeros or a spreadsheet's ".0".

    This errs towards merging: two patients taken for one only share a fold, whereas one patient
    taken for two is both trained and tested on.
    """
    text = unicodedata.normalize("NFKD", written).strip().casefold()
    text = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)
    text = re.sub(r"[\W_]+", "", text)
    return re.sub(r"(?<!\d)0+(?=\d)", "", text)
