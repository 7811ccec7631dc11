"""Log lines that say what failed and where, and never with which values.

An exception's message may quote a DICOM tag, and an address may hold a login link. So the only texts
that reach the log are those written in source code, and the portal's own log messages.
"""

import json
import logging
import os
import sqlite3
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime

from federation.errors import ConferraError

_OWN_PACKAGES = ("portal", "federation", "explain")

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class DiscreetFormatter(logging.Formatter):
    """Text or a JSON object a line. `with_values` gives up the discretion."""

    def __init__(self, as_json: bool = False, with_values: bool = False) -> None:
        super().__init__()
        self._as_json, self._with_values = as_json, with_values

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage() if self._with_values else _headline(record)
        error = "\n".join(self._error_lines(record.exc_info[1] if record.exc_info else None))
        if not self._as_json:
            request = f" [{request_id.get()}]" if request_id.get() else ""
            return f"{self.formatTime(record)} {record.levelname}{request} {message}\n{error}".rstrip()
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "request_id": request_id.get(),
            "message": message,
            "error": error or None,
            **(getattr(record, "fields", {}) if _is_own(record) else {}),
        }
        return json.dumps({name: value for name, value in entry.items() if value is not None})

    def _error_lines(self, last: BaseException | None) -> Iterator[str]:
        for depth, error in enumerate(_causes(last)):
            described = f"{type(error).__qualname__}: {error}" if self._with_values else _describe(error)
            yield f"{'After ' if depth else ''}{described}"
            yield from (frame.rstrip() for frame in traceback.format_tb(error.__traceback__))


def _is_own(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] in _OWN_PACKAGES


def _headline(record: logging.LogRecord) -> str:
    if _is_own(record):
        return record.getMessage()
    if request := getattr(record, "request", None):
        route = request.resolver_match.route if getattr(request, "resolver_match", None) else "(no route)"
        return f"{record.name}: {getattr(record, 'status_code', '')} at /{route}"
    if record.name == "py.warnings":
        # "FILE:LINE: CATEGORY: TEXT"
        return ": ".join(record.getMessage().split(": ")[:2])
    # A message with arguments is a template from the library's source, as are all of uvicorn's.
    is_template = bool(record.args) or record.name.startswith("uvicorn")
    return f"{record.name}, line {record.lineno} of {record.filename}: {record.msg if is_template else ''}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _describe(error: BaseException) -> str:
    name = type(error).__qualname__
    if isinstance(error, ConferraError):
        return f"{name}: {error}"
    if isinstance(error, OSError) and error.errno:
        return f"{name}: {os.strerror(error.errno)}"
    if isinstance(error, sqlite3.Error):
        return f"{name}: {getattr(error, 'sqlite_errorname', '')}"
    return name
