"""Django under ASGI, on threads that are kept.

Django's own handler starts a thread, and so opens a database connection, for every request. It changes
threads for each middleware, and stores a whole body before the view may read it.
"""

import asyncio
import re
from collections import deque
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from io import IOBase
from typing import IO, Any, cast

from asgiref.sync import sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.db import close_old_connections
from django.http import HttpResponseBase, JsonResponse

#: The one body that its view reads as it arrives.
UPDATE_PATH = re.compile(r"/node/assignments/[^/]+/update")
#: A sender that is silent for longer gives its thread back.
SILENCE_SECONDS = 120
#: Handing each piece to the thread by itself would cost more than storing it.
_GATHERED_BYTES = 2**20

# A thread is started only when none is idle. Updates have their own, so that slow links hold up no page.
_views = ThreadPoolExecutor(128, "view")
_updates = ThreadPoolExecutor(128, "update")


class _Arriving(IOBase):
    """A request's body, for a view's thread. A read gives one piece, of whatever size it came in."""

    def __init__(self, receive: Any) -> None:
        self._receive, self._loop, self._has_more = receive, asyncio.get_running_loop(), True
        self._pieces: deque[bytes] = deque()

    def read(self, size: int = -1) -> bytes:
        if self._has_more and not self._pieces:
            # A connection from a pool goes back there while the sender is awaited.
            close_old_connections()
            self._wait_for_pieces()
        return self._pieces.popleft() if self._pieces else b""

    def _wait_for_pieces(self) -> None:
        """A server that stops ends the body. Its process could not exit while this thread waited."""
        gathering = None
        while not self._loop.is_closed():
            gathering = gathering or asyncio.run_coroutine_threadsafe(self._gather(), self._loop)
            with suppress(TimeoutError, CancelledError):
                gathering.result(timeout=1)
            if gathering.done():
                return

    async def drop_rest(self) -> None:
        while self._has_more:
            self._pieces.clear()
            await self._gather()

    async def _gather(self) -> None:
        size = 0
        while self._has_more and size < _GATHERED_BYTES:
            message: dict[str, Any] = {}
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS):
                    message = await self._receive()
            self._has_more = bool(message.get("more_body"))
            if piece := message.get("body"):
                self._pieces.append(piece)
                size += len(piece)


class Handler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        is_update = UPDATE_PATH.fullmatch(scope["path"])
        try:
            body = _Arriving(receive) if is_update else await self.read_body(receive)
        except RequestAborted:
            return
        threads = _updates if is_update else _views
        with closing(body):
            respond = sync_to_async(self._respond, thread_sensitive=False, executor=threads)
            response = await respond(scope, cast(IO[bytes], body))
            if isinstance(body, _Arriving):
                # A sender may read no answer until it has sent everything.
                await body.drop_rest()
            try:
                await self.send_response(response, send)
            finally:
                if response.streaming:
                    await sync_to_async(response.close, thread_sensitive=False, executor=threads)()

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=scope)
        request, malformed = self.create_request(scope, body)
        response = self.get_response(request) if request else cast(HttpResponseBase, malformed)
        if response.streaming:
            close_old_connections()
        else:
            response.close()
        return response


def refusal(status: int, detail: str) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)


async def refuse(send: Any, response: JsonResponse) -> None:
    """Answer from outside Django. The body may be unread, so the connection ends."""
    headers = {"Connection": "close", **response.headers}
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": encoded})
    await send({"type": "http.response.body", "body": response.content})
