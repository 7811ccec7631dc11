"""One rendering of a live page for everyone who is fetching it again at the time."""

import secrets
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.db import close_old_connections, connection
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.template.loader import render_to_string

from portal.accounts.sessions import BACKGROUND_HEADER

#: After a rendering, the next waits this many times its processor time: a page gets a quarter of a core.
REST = 3
_ANY_TOKEN = secrets.token_hex(16)


class SharedRendering:
    """Never stale: a caller gets a rendering that began after it asked."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._html, self._began, self._rested = "", float("-inf"), float("-inf")

    def get(self, make: Callable[[], str]) -> str:
        asked = time.monotonic()
        with self._turn:
            if self._began <= asked:
                time.sleep(max(0, self._rested - time.monotonic()))
                began, used = time.monotonic(), time.thread_time()
                self._html, self._began = make(), began
                self._rested = time.monotonic() + REST * (time.thread_time() - used)
            return self._html


@lru_cache(maxsize=32)
def _rendering_of(address: str) -> SharedRendering:
    return SharedRendering()


def render_live(request: HttpRequest, template: str, context: Callable[[], dict[str, Any]]) -> HttpResponse:
    """For a template that extends live.html, and whose live block is the same for all who may see it."""
    if BACKGROUND_HEADER not in request.headers:
        return render(request, template, context())
    nobodys = {"frame": "parts/no_frame.html", "csrf_token": _ANY_TOKEN, "user": None}
    _release_connection()
    rendering = _rendering_of(request.get_full_path())
    html = rendering.get(lambda: render_to_string(template, context() | nobodys, request))
    return HttpResponse(html.replace(_ANY_TOKEN, get_token(request)))


def _release_connection() -> None:
    """Those who wait must not hold the pool's connections, one of which the rendering needs."""
    if not connection.in_atomic_block:
        close_old_connections()
