"""Open to anyone: the page must start with no network, so it cannot lie behind a login."""

import mimetypes
from collections.abc import Callable
from functools import wraps

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from portal.offline import leases, shell

LEASE_HEADER = "X-Lease"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; style-src 'self'; "
        "img-src 'self'; manifest-src 'self'; connect-src 'self'; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    # With Django's own opener policy this isolates the page, which threads need.
    "Cross-Origin-Embedder-Policy": "require-corp",
}

View = Callable[..., HttpResponse]


def _isolated(view: View) -> View:
    """A worker obeys its own script's headers, not the page's, so the files cannot come from /static/."""

    @require_safe
    @wraps(view)
    def with_headers(request: HttpRequest, **arguments: str) -> HttpResponse:
        response = view(request, **arguments)
        for name, value in _HEADERS.items():
            response[name] = value
        return response

    return with_headers


@_isolated
def page(request: HttpRequest) -> HttpResponse:
    return HttpResponse(shell.page())


@_isolated
def service_worker(request: HttpRequest) -> HttpResponse:
    return HttpResponse(shell.service_worker(), "text/javascript; charset=utf-8")


@_isolated
def file(request: HttpRequest, release: str, name: str) -> HttpResponse:
    if release != shell.release() or name not in shell.files():
        raise Http404
    kind, encoding = mimetypes.guess_type(path := shell.files()[name])
    headers = {"Cache-Control": "max-age=86400, immutable"} | (
        {"Content-Encoding": encoding} if encoding else {}
    )
    return HttpResponse(path.read_bytes(), kind, headers=headers)


@require_safe
def manifest(request: HttpRequest) -> HttpResponse:
    icons = [
        {"src": f"{shell.files_at()}offline/icon-{side}.png", "sizes": f"{side}x{side}", "purpose": purpose}
        for side in (192, 512)
        for purpose in ("any", "maskable")
    ]
    fields = {
        "name": "Conferra offline",
        "short_name": "Conferra",
        "description": "Second opinions on this device. Research software, not a medical device.",
        **dict.fromkeys(("id", "start_url"), "/offline/"),
        # An installed page on iOS has cookies of its own, so the login must open inside it.
        "scope": "/",
        "display": "standalone",
        **dict.fromkeys(("background_color", "theme_color"), "#0d1117"),
        "icons": icons,
    }
    return JsonResponse(fields, content_type="application/manifest+json")


@require_safe
def standing(request: HttpRequest) -> HttpResponse:
    seconds_left, reason = leases.standing(request.headers.get(LEASE_HEADER, ""))
    return JsonResponse({"seconds_left": int(seconds_left), "reason": reason})
