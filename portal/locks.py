"""Named locks for work too slow for a transaction. Each dies with the process that holds it."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection

_RETRY_SECONDS = 0.1

_held: set[str] = set()
_guard = threading.Lock()


@contextmanager
def trying(name: str) -> Iterator[bool]:
    """Says whether the caller got the lock. Read rows after taking it: its last holder may change them."""
    with _guard:
        is_free = name not in _held
        _held.add(name)
    if not is_free:
        yield False
        return
    try:
        with _among_processes(name) as is_mine:
            yield is_mine
    finally:
        _held.remove(name)


@contextmanager
def holding(name: str) -> Iterator[None]:
    while True:
        with trying(name) as is_mine:
            if is_mine:
                yield
                return
        time.sleep(_RETRY_SECONDS)


@contextmanager
def _among_processes(name: str) -> Iterator[bool]:
    """On the thread's own connection, so that a holder that has lost its lock cannot write either."""
    if connection.vendor != "postgresql":
        yield True
        return
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
    is_mine = _ask("pg_try_advisory_lock", key)
    try:
        yield is_mine
    finally:
        if is_mine:
            # A broken connection has given up its locks.
            with suppress(Error):
                _ask("pg_advisory_unlock", key)


def _ask(function: str, key: int) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(%s)", [key])
        return cursor.fetchone()[0]
