"""Health and readiness. A probe needs no login, host name or TLS, and learns only yes or no."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from asgiref.typing import ASGI3Application

from portal.monitoring import checks
from portal.monitoring.answers import send_text

logger = logging.getLogger(__name__)

#: Anyone may probe, so a result is reused for this long.
FRESH_SECONDS = 1
#: A check that takes longer has failed.
PATIENCE_SECONDS = 3


class Check:
    """On a thread of its own and once at a time, so that one which hangs holds up nothing else."""

    def __init__(self, raise_unless_well: Callable[[], None]) -> None:
        self.name, self._raise_unless_well = raise_unless_well.__name__, raise_unless_well
        self._thread = ThreadPoolExecutor(1, f"check-{self.name}")
        self._latest: Future[None] | None = None
        self._began, self._passed = -math.inf, True

    async def passes(self, max_age: float) -> bool:
        if self._latest is None or (self._latest.done() and time.monotonic() - self._began > max_age):
            self._began, self._latest = time.monotonic(), self._thread.submit(self._raise_unless_well)
        try:
            patience = self._began + PATIENCE_SECONDS - time.monotonic()
            if self._latest.done():
                self._latest.result()
            else:
                await asyncio.wait_for(asyncio.wrap_future(self._latest), patience)
        except Exception as error:
            if self._passed:
                logger.exception("The %s check fails.", self.name)
            # Raising a stored error again lengthens its traceback.
            error.__traceback__ = None
            self._passed = False
        else:
            if not self._passed:
                logger.warning("The %s check passes again.", self.name)
            self._passed = True
        return self._passed


_FOR_REQUESTS = [Check(each) for each in (checks.database, checks.migrations, checks.redis, checks.storage)]
CHECKS = [*_FOR_REQUESTS, Check(checks.workers), Check(checks.room)]
# Pages still work with no worker or no room on the disk, so neither takes a web process out of service.
_PROBES: Mapping[str, list[Check]] = {"/health": CHECKS, "/health/ready": _FOR_REQUESTS, "/health/live": []}


async def passed(wanted: list[Check], max_age: float) -> dict[str, bool]:
    results = await asyncio.gather(*(check.passes(max_age) for check in wanted))
    return {check.name: result for check, result in zip(wanted, results, strict=True)}


class Probes:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        wanted = _PROBES.get(scope["path"].removesuffix("/")) if scope["type"] == "http" else None
        if wanted is None:
            await self.application(scope, receive, send)
        elif all((await passed(wanted, FRESH_SECONDS)).values()):
            await send_text(send, 200, "ok\n")
        else:
            await send_text(send, 503, "unavailable\n")
