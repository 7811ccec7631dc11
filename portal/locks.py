"""Named locks for work too slow for a transaction. Each dies with the process that holds it."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.models import Model

_RETRY_SECONDS = 0.1

_held: set[str] = set()
_guard = threading.Lock()


def name_of(model: type[Model], row_id: object) -> str:
    return f"{model._meta.label} {row_id}"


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
    postgres: Any = connection
    if not postgres.try_lock(key):
        yield False
        return
    try:
        yield True
    finally:
        postgres.unlock(key)
