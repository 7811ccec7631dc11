"""A request that meets a full disk is answered 507, and one that meets an absent service 503."""

from contextlib import suppress
from typing import Any

from asgiref.typing import ASGI3Application
from django.http import HttpRequest, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from portal.outages import DISK_FULL, SERVICE_AWAY, outages
from portal.web.handler import refusal, refuse


def _answer_to(error: Exception) -> JsonResponse | None:
    if outages.note_if_disk_full(error):
        response = refusal(507, DISK_FULL)
    elif outages.note_if_service_is_away(error):
        response = refusal(503, SERVICE_AWAY)
    else:
        return None
    # Spares the log a line for every retry.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


class InViews(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> JsonResponse | None:
        return _answer_to(error)


class OutsideViews:
    """Django stores a large body before any middleware runs, and sockets store heartbeats."""

    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await self.application(scope, receive, send)
        except Exception as error:
            if (answer := _answer_to(error)) is None:
                raise
            if scope["type"] == "http":
                await refuse(send, answer)
            else:
                with suppress(RuntimeError, OSError):
                    # Unless it has closed already.
                    await send({"type": "websocket.close"})
