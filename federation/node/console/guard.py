"""What every request must pass, and the headers of every answer."""

import secrets
from urllib.parse import urlsplit

from flask import abort, g, redirect, request, url_for
from werkzeug import Response

from federation.assets import CONTENT_SECURITY_POLICY
from federation.node.console.context import console, is_from_script
from federation.node.state import NodeState

_OPEN = ("static", "access.log_in", "access.password")
_BEFORE_JOINING = ("access", "hub", "uploads")
_STALE_FORM = "This page is out of date. Reload it and try again."


def check_request() -> Response | None:
    if not console().address.answers_to(request.headers.get("Host", "")):
        abort(Response("The console does not answer to this name. Start it with --url.\n", 421))
    if request.endpoint == "static":
        return None
    is_change = request.method not in ("GET", "HEAD")
    # SameSite cookies do not tell a host's ports apart, and the login form has no token yet.
    if is_change and urlsplit(request.headers.get("Origin", request.host_url)).netloc != request.host:
        abort(403, "Another site sent this form.")
    cookie = request.cookies.get(console().address.cookie, "")
    g.login = console().logins.find(cookie, is_activity=not is_from_script())
    if request.endpoint in _OPEN:
        return None
    if g.login is None:
        if is_from_script() or request.endpoint == "access.session":
            abort(401, "You are logged out.")
        return redirect(
            url_for("access.log_in", next=None if is_change else request.full_path.rstrip("?")), 303
        )
    if is_change:
        token = request.headers.get("X-CSRFToken") or request.form.get("csrfmiddlewaretoken", "")
        if not secrets.compare_digest(token.encode(), g.login.csrf.encode()):
            abort(403, _STALE_FORM)
    state = NodeState.stored()
    g.node = state if state and state.hospital else None
    if g.node is None and request.endpoint and request.blueprint not in _BEFORE_JOINING:
        return redirect(url_for("hub.join"), 303)
    return None


def protect(response: Response) -> Response:
    response.headers.update(
        {
            "Content-Security-Policy": CONTENT_SECURITY_POLICY,
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
    )
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
