"""Dates as people type them. One that could be read in two ways is refused."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from federation.errors import ConferraError

_DAYS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_MONTHS = ("%Y %m", "%m %Y", "%B %Y", "%b %Y")


def span_of(written: str) -> tuple[date, date]:
    """The first and the last day of a day, a month or a year."""
    text = written.strip().lower()
    if text in ("today", "yesterday"):
        day = date.today() - timedelta(days=text == "yesterday")
        return day, day
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-./,]", " ", text).split()
    plain = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", " ".join(words))
    # Those who write dots put the day first. With slashes or hyphens, either may come first.
    days = _readings(plain, (*_DAYS, "%d %m %Y", *["%m %d %Y"] * ("." not in text)))
    if len(days) > 1:
        raise ConferraError(
            f"{written!r} could be {' or '.join(map(str, sorted(days)))}. Write one of those."
        )
    for day in days:
        return day, day
    for first in _readings(plain, _MONTHS):
        return first, first.replace(day=calendar.monthrange(first.year, first.month)[1])
    for first in _readings(plain, ("%Y",)):
        return first, first.replace(month=12, day=31)
    raise ConferraError(f"{written!r} is not a date such as 2024-03-31, 31.3.2024, March 2024 or 2024.")


def _readings(text: str, forms: tuple[str, ...]) -> set[date]:
    found = set()
    for form in forms:
        with suppress(ValueError):
            found.add(datetime.strptime(text, form).date())
    return found
