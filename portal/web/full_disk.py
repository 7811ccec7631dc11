"""A request that meets a full disk is answered 507, with the reason."""

from typing import Any

from asgiref.typing import ASGI3Application
from django.http import HttpRequest, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from portal.outages import DISK_FULL, outages
from portal.web.handler import refusal, refuse


def _answer() -> JsonResponse:
    response = refusal(507, DISK_FULL)
    # Spares the log a line for every retry.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


class InViews(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> JsonResponse | None:
        return _answer() if outages.note_if_disk_full(error) else None


class OutsideViews:
    """Django stores a large body before any middleware runs, and sockets store heartbeats."""

    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await self.application(scope, receive, send)
        except Exception as error:
            if not outages.note_if_disk_full(error):
                raise
            if scope["type"] == "http":
                await refuse(send, _answer())
