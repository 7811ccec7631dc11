"""Timed requests. Nothing is tried twice, so every failure shows."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import httpx
from websockets.asyncio.client import connect
from websockets.typing import Origin

PATIENCE_SECONDS = 120


class LoadError(Exception):
    """The portal refused something, or lost it."""


@dataclass
class Notes:
    """What one process of clients saw."""

    seconds: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    faults: list[str] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)

    def add(self, other: "Notes") -> None:
        for name, seconds in other.seconds.items():
            self.seconds[name] += seconds
        self.faults += other.faults
        self.cases += other.cases


class Visitor:
    """One node or browser, with connections of its own."""

    def __init__(self, url: str, headers: dict[str, str], notes: Notes) -> None:
        self._url, self._headers, self.notes = url, headers, notes
        self._http = httpx.AsyncClient(
            base_url=url,
            headers=headers,
            timeout=PATIENCE_SECONDS,
            verify=False,
            trust_env=False,
            # Well before the server closes an idle connection, however late a busy client notices.
            limits=httpx.Limits(keepalive_expiry=2),
        )

    async def call(self, name: str, method: str, path: str, **options: Any) -> httpx.Response:
        began = time.monotonic()
        response = await self._http.request(method, path, **options)
        self.notes.seconds[name].append(time.monotonic() - began)
        if not response.is_success:
            raise LoadError(f"{name}: HTTP {response.status_code} {response.text[:200]}")
        return response

    def socket(self, path: str) -> connect:
        return connect(
            self._url.replace("http", "ws") + path,
            additional_headers=self._headers,
            origin=Origin(self._url),
            open_timeout=PATIENCE_SECONDS,
            ping_interval=None,
            proxy=None,
        )


def spread(seconds: list[float]) -> list[str]:
    """The median, the 95th percentile and the worst."""
    ranked = sorted(seconds)
    return [f"{1000 * ranked[math.ceil(share * len(ranked)) - 1]:,.0f} ms" for share in (0.5, 0.95, 1)]
