"""Gives each request an id, and counts and logs it by its route pattern. Its address may name a patient."""

import logging
import re
import secrets
import time
from typing import Any

from asgiref.typing import ASGI3Application
from django.conf import settings
from django.urls import Resolver404, resolve

from portal.monitoring.totals import REQUEST_SECONDS, REQUESTS, totals
from portal.web.logs import request_id

logger = logging.getLogger(__name__)

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
#: REST routes are regular expressions.
_NAMED_GROUP = re.compile(r"\(\?P(<\w+>)[^)]*\)")
#: As nginx writes it: the sender left before there was an answer.
_UNANSWERED = 499


class Observed:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Never the sender's own id, which could be any text.
        request_id.set(own_id := secrets.token_hex(8))
        if scope["type"] != "http":
            await self.application(scope, receive, send)
            return
        began, status = time.perf_counter(), None

        async def send_with_id(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", own_id.encode())]
            await send(message)

        try:
            await self.application(scope, receive, send_with_id)
        except Exception:
            status = status or 500
            raise
        finally:
            if settings.METRICS_TOKEN or logger.isEnabledFor(logging.INFO):
                _note(scope, status or _UNANSWERED, time.perf_counter() - began)


def _note(scope: Any, status: int, seconds: float) -> None:
    method, route = scope["method"] if scope["method"] in _METHODS else "OTHER", _route_of(scope["path"])
    totals.count(REQUESTS, method, route, str(status))
    totals.time(REQUEST_SECONDS, seconds, method, route)
    fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
    logger.info("%s %s %s", method, route, status, extra={"fields": fields})


def _route_of(path: str) -> str:
    if path.startswith(settings.STATIC_URL):
        return settings.STATIC_URL
    try:
        return "/" + _NAMED_GROUP.sub(r"\1", resolve(path).route).removesuffix("$")
    except Resolver404:
        return path if path == "/metrics" else "(no route)"
