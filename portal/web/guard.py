"""Checks made before Django sees a request. Django stores the whole body before it asks who sent it."""

import math
import re
import time
from functools import cache
from typing import Any

from asgiref.typing import ASGI3Application
from channels.db import database_sync_to_async
from django.conf import settings
from django.http import JsonResponse
from limits import RateLimitItemPerMinute

from federation.addresses import is_loopback
from federation.imaging.limits import MAX_FILE_BYTES
from portal.web.callers import Caller, identify
from portal.web.handler import UPDATE_PATH, refusal, refuse
from portal.web.rates import limiter

MEGABYTE = 2**20
ORDINARY_BODY_BYTES = MEGABYTE
LARGE_BODY_BYTES = 2048 * MEGABYTE

_ONE_FILE = re.compile(r"/api/v1/cases/(preview/|[^/]+/(structured-report|secondary-capture)/)?")
_BATCH = re.compile(r"/api/v1/cases/batch/")
_SLICES = re.compile(r"/api/v1/cases/(batch|[^/]+/images/[^/]+/pixels)/")

# Not on the one thread that sockets share, where a heartbeat may be waiting for the write lock.
_identify = database_sync_to_async(identify, thread_sensitive=False)


class Guard:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        answer = await _check(scope)
        if answer is None:
            await self.application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await refuse(send, answer)


async def _check(scope: Any) -> JsonResponse | None:
    """Leaves the calling node in the scope, for its view."""
    path, address = scope["path"], scope["client"][0]
    if scope["scheme"] not in ("https", "wss") and not is_loopback(address):
        return refusal(403, "Plain HTTP is refused except on the portal's own machine. Use HTTPS.")
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    if "transfer-encoding" in headers:
        return refusal(411, "Send a Content-Length.")
    size = int(headers.get("content-length", 0))
    if path in _static_files() and not size:
        return None
    caller = await _identify(path, headers, address)
    scope["node"] = caller.node
    return _over_rate(caller, path) or _over_size(caller, path, headers.get("content-type", ""), size)


@cache
def _static_files() -> set[str]:
    """They go uncounted: a page loads dozens, and they cost next to nothing."""
    root = settings.STATICFILES_DIRS[0]
    return {settings.STATIC_URL + file.relative_to(root).as_posix() for file in root.rglob("*.*")}


def _over_rate(caller: Caller, path: str) -> JsonResponse | None:
    kind = "slices" if caller.is_clinician and _SLICES.fullmatch(path) else caller.kind
    rate = RateLimitItemPerMinute(settings.REQUESTS_PER_MINUTE[kind], namespace=kind)
    if limiter.hit(rate, caller.key):
        return None
    wait = max(1, math.ceil(limiter.get_window_stats(rate, caller.key).reset_time - time.time()))
    answer = refusal(429, f"Too many requests: the limit is {rate.amount:,} a minute. Wait {wait} s.")
    answer["Retry-After"] = wait
    return answer


def _over_size(caller: Caller, path: str, content_type: str, size: int) -> JsonResponse | None:
    if size <= ORDINARY_BODY_BYTES:
        return None
    limit = _body_limit(path, content_type)
    if size > limit:
        return refusal(413, f"The request is too large: the limit is {limit // MEGABYTE} MB.")
    if caller.kind == "stranger":
        return refusal(401, "The login or credential is missing, has ended or was revoked.")
    if caller.kind == "account" and not caller.is_clinician:
        return refusal(403, "Only clinicians upload images.")
    return None


def _body_limit(path: str, content_type: str) -> int:
    if UPDATE_PATH.fullmatch(path):
        return LARGE_BODY_BYTES
    # Files in a form go to disk. Any other body would be parsed in memory.
    if content_type.lower().startswith("multipart/form-data"):
        if _BATCH.fullmatch(path):
            return LARGE_BODY_BYTES
        if _ONE_FILE.fullmatch(path):
            return MAX_FILE_BYTES + ORDINARY_BODY_BYTES
    return ORDINARY_BODY_BYTES
