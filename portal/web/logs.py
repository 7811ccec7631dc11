"""Log lines that say what failed and where, and never with which values.

An exception's message may quote a DICOM tag, and an address may hold a login link. So the only texts
that reach the log are those written in source code, and the portal's own log messages.
"""

import logging
import os
import sqlite3
import traceback
from collections.abc import Iterator

from federation.errors import ConferraError

_OWN_PACKAGES = ("portal", "federation", "explain")


class DiscreetFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {_headline(record)}"]
        for depth, error in enumerate(_causes(record.exc_info[1] if record.exc_info else None)):
            lines.append(f"{'After ' if depth else ''}{_describe(error)}")
            lines += [frame.rstrip() for frame in traceback.format_tb(error.__traceback__)]
        return "\n".join(lines)


def _headline(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] in _OWN_PACKAGES:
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
