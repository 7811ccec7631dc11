"""The audit log as CSV."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from portal.audit.models import Entry

COLUMNS = ("number", "time", "actor", "address", "action", "subject", "detail", "digest")
# In many countries a spreadsheet starts a new cell at a semicolon, whatever the quotes say.
_FORMULA_AFTER_A_BREAK = re.compile(r"""(?<=[;\t\r\n])(?=[\s"]*[=+\-@])""")


def write_csv(entries: Iterable[Entry], path: Path) -> None:
    # Without the byte order mark, Excel misreads UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for entry in entries:
            actor, subject, detail = map(_as_text, (entry.actor, entry.subject, entry.detail))
            writer.writerow(
                [
                    entry.number,
                    entry.utc_time,
                    actor,
                    entry.address,
                    entry.action,
                    subject,
                    detail,
                    entry.digest,
                ]
            )


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running =1+1 or turning 007 into 7."""
    text = _FORMULA_AFTER_A_BREAK.sub("'", text)
    return f"'{text}" if text and not text[0].isalpha() else text
