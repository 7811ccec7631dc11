"""The receiver and the answers, for as long as a node runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from federation.node.pacs import journal


@contextmanager
def serving_pacs() -> Iterator[None]:
    with journal.running_lock():
        yield
