"""Counters and histograms. With Redis every process adds to the same ones, so any of them can be scraped."""

import atexit
import json
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.conf import settings
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

SHARE_SECONDS = 1
#: The upper bounds of a histogram's buckets, in seconds. The last bucket has none.
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 5, 10, 30, 120)
_REDIS_KEY = "conferra:metrics:1"


@dataclass(frozen=True)
class Series:
    name: str
    meaning: str
    labels: tuple[str, ...] = ()


REQUESTS = Series("conferra_requests", "HTTP requests.", ("method", "route", "status"))
OPINIONS = Series("conferra_opinions", "Images and regions that a model has read.", ("status",))
REQUEST_SECONDS = Series(
    "conferra_request_seconds", "From the headers to the last byte.", ("method", "route")
)
OPINION_SECONDS = Series("conferra_opinion_seconds", "The time to read an image or a region.")

#: A series' name, its part (a bucket's number, or "sum"), and its labels' values.
Key = tuple[str, ...]


class Totals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._own: dict[Key, float] = defaultdict(float)
        self._is_sharing = False

    def count(self, series: Series, *labels: str) -> None:
        self._add({(series.name, "sum", *labels): 1})

    def time(self, series: Series, seconds: float, *labels: str) -> None:
        bucket = str(bisect_left(BOUNDS, seconds))
        self._add({(series.name, bucket, *labels): 1, (series.name, "sum", *labels): seconds})

    def families(self) -> Iterator[Metric]:
        parts: dict[str, dict[Key, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for (name, part, *labels), amount in sorted(self._everyones().items()):
            parts[name][tuple(labels)][part] = amount
        for series in REQUESTS, OPINIONS:
            counter = CounterMetricFamily(series.name, series.meaning, labels=series.labels)
            for values, amounts in parts[series.name].items():
                counter.add_metric(values, amounts["sum"])
            yield counter
        for series in REQUEST_SECONDS, OPINION_SECONDS:
            histogram = HistogramMetricFamily(series.name, series.meaning, labels=series.labels)
            for values, amounts in parts[series.name].items():
                counts = accumulate(amounts.get(str(bucket), 0) for bucket in range(len(BOUNDS) + 1))
                bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
                histogram.add_metric(values, list(zip(bounds, counts, strict=True)), amounts["sum"])
            yield histogram

    def _add(self, amounts: dict[Key, float]) -> None:
        if not settings.METRICS_TOKEN:
            return
        with self._lock:
            for key, amount in amounts.items():
                self._own[key] += amount
            # On a thread, so that no request waits for Redis.
            if settings.CLUSTER and not self._is_sharing:
                self._is_sharing = True
                threading.Thread(target=self._keep_sharing, name="metrics", daemon=True).start()
                atexit.register(self._try_to_share)

    def _everyones(self) -> dict[Key, float]:
        if not settings.CLUSTER:
            with self._lock:
                return dict(self._own)
        self._share()
        return {tuple(json.loads(key)): float(amount) for key, amount in _redis().hgetall(_REDIS_KEY).items()}

    def _keep_sharing(self) -> None:
        while True:
            time.sleep(SHARE_SECONDS)
            self._try_to_share()

    def _try_to_share(self) -> None:
        # The probes report that Redis is away.
        with suppress(Exception):
            self._share()

    def _share(self) -> None:
        with self._lock:
            amounts, self._own = self._own, defaultdict(float)
        try:
            with _redis().pipeline() as together:
                for key, amount in amounts.items():
                    together.hincrbyfloat(_REDIS_KEY, json.dumps(key), amount)
                together.execute()
        except Exception:
            self._add(amounts)
            raise


def _redis() -> Any:
    from portal.cluster.hints import client

    return client()


totals = Totals()
