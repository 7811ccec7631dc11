"""Who gets the processor first: opinions, then quick jobs, then slow ones."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import IntEnum

#: Torch builds its thread pool and kernel caches for each thread, and every request has a new one.
opinion_thread = ThreadPoolExecutor(1, "opinions")

#: An opinion keeps its lane this much longer, while its answer is sent and its first overlay is fetched.
DELIVERY_SECONDS = 0.05

_changed = threading.Condition()
_busy: Counter["Lane"] = Counter()


class Lane(IntEnum):
    OPINION = 0
    QUICK = 1
    SLOW = 2

    @contextmanager
    def occupied(self) -> Iterator[None]:
        with _changed:
            _busy[self] += 1
        try:
            yield
        finally:
            if self is Lane.OPINION:
                threading.Timer(DELIVERY_SECONDS, self._leave).start()
            else:
                self._leave()

    def give_way(self) -> None:
        """Wait until every faster lane is empty."""
        with _changed:
            _changed.wait_for(lambda: not any(_busy[lane] for lane in Lane if lane < self))

    def _leave(self) -> None:
        with _changed:
            _busy[self] -= 1
            _changed.notify_all()
