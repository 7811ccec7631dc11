"""Checks made before Django sees a request, and so before its body is read."""

import re
from typing import Any

from asgiref.typing import ASGI3Application
from django.http import JsonResponse

from federation.addresses import is_loopback

MEGABYTE = 2**20
ORDINARY_BODY_BYTES = MEGABYTE
LARGE_BODY_BYTES = 2048 * MEGABYTE
_TAKES_LARGE_BODIES = re.compile(r"/api/v1/cases/.*|/node/assignments/[^/]+/update")


class Guard:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        refusal = _refusal(scope)
        if refusal is None:
            await self.application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            status, detail = refusal
            headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": JsonResponse({"detail": detail}).content})


def _refusal(scope: Any) -> tuple[int, str] | None:
    if scope["scheme"] not in ("https", "wss") and not is_loopback(scope["client"][0]):
        return 403, "Plain HTTP is refused except on the portal's own machine. Use HTTPS."
    headers = dict(scope["headers"])
    if b"transfer-encoding" in headers:
        return 411, "Send a Content-Length."
    limit = LARGE_BODY_BYTES if _TAKES_LARGE_BODIES.fullmatch(scope["path"]) else ORDINARY_BODY_BYTES
    if int(headers.get(b"content-length", 0)) > limit:
        return 413, f"The request is too large: the limit is {limit // MEGABYTE} MB."
    return None
