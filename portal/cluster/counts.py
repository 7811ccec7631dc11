"""Rate counts in Redis. While it is away each process counts alone, so that a limit never lapses."""

import math
import time
from typing import Any

from django.conf import settings
from limits.storage import MemoryStorage, RedisStorage, Storage

from portal.cluster.hints import UNREACHABLE

_ALONE_FOR_SECONDS = 5


class SharedCounts(Storage):
    base_exceptions = UNREACHABLE

    def __init__(self) -> None:
        super().__init__()
        cluster = settings.CLUSTER
        self._own = MemoryStorage()
        self._shared = RedisStorage(cluster.redis_url, key_prefix="conferra:rates", **cluster.redis_timeouts)
        self._failed = -math.inf

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        return self._ask("incr", key, expiry, amount)

    def get(self, key: str) -> int:
        return self._ask("get", key)

    def get_expiry(self, key: str) -> float:
        return self._ask("get_expiry", key)

    def check(self) -> bool:
        return self._ask("check")

    def clear(self, key: str) -> None:
        self._ask("clear", key)

    def reset(self) -> int | None:
        return self._ask("reset")

    def _ask(self, method: str, *arguments: Any) -> Any:
        if time.monotonic() - self._failed > _ALONE_FOR_SECONDS:
            try:
                return getattr(self._shared, method)(*arguments)
            except UNREACHABLE:
                self._failed = time.monotonic()
        return getattr(self._own, method)(*arguments)
