"""Hints for other processes. They go out on a thread, so that no request waits for Redis."""

import threading
import time
from collections.abc import Callable
from functools import cache

import redis
from django.conf import settings
from kombu.exceptions import OperationalError

RETRY_SECONDS = 0.5
UNREACHABLE = (redis.RedisError, OperationalError, OSError)


@cache
def client() -> redis.Redis:
    return redis.Redis.from_url(settings.CLUSTER.redis_url, **settings.CLUSTER.redis_timeouts)


class Courier:
    """Hands names to `deliver`. A name that is already waiting is not added twice."""

    def __init__(self, deliver: Callable[[list[str]], None]) -> None:
        self._deliver = deliver
        self._waiting: set[str] = set()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._carry, name=deliver.__name__, daemon=True)

    def send(self, *names: str) -> None:
        with self._changed:
            if self._thread.ident is None:
                self._thread.start()
            self._waiting.update(names)
            self._changed.notify()

    def _carry(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                names, self._waiting = sorted(self._waiting), set()
            try:
                self._deliver(names)
            except UNREACHABLE:
                self.send(*names)
                time.sleep(RETRY_SECONDS)
