"""Numbers in URLs, and lists that come a page at a time."""

from dataclasses import dataclass
from urllib.parse import urlencode

from flask import request
from werkzeug.routing import IntegerConverter


class RowNumber(IntegerConverter):
    """Small enough for SQLite."""

    regex = r"[0-9]{1,18}"


def as_number(written: str | None) -> int | None:
    return int(written) if written and written.isdecimal() and len(written) <= 18 else None


def number_in_url(name: str) -> int | None:
    return as_number(request.args.get(name))


@dataclass(frozen=True)
class Paging:
    total: int
    size: int

    @property
    def pages(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def number(self) -> int:
        return min(number_in_url("page") or 1, self.pages)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def url(self, number: int) -> str:
        return f"?{urlencode(request.args.to_dict() | {'page': number})}"
