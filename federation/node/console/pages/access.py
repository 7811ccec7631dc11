"""Setting the password, logging in and logging out."""

import re

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from federation.node.console.context import console, go_to, login, page
from federation.node.console.logins import Login
from federation.node.console.password import SHORTEST, Password, set_password

pages = Blueprint("access", __name__)

#: A browser reads //host and /\host as other sites.
_LOCAL_PATH = re.compile(r"/(?!/)[\w/?&=%.+-]*", re.ASCII)


@pages.route("/login/", methods=["GET", "POST"])
def log_in() -> ResponseReturnValue:
    if request.method == "POST":
        return _enter(console().logins.log_in(request.form.get("password", "")))
    return page("login", has_password=bool(Password.load().hashed))


@pages.route("/password/", methods=["GET", "POST"])
def password() -> ResponseReturnValue:
    token = request.args.get("token", "")
    if request.method == "POST":
        chosen = set_password(token, request.form.get("password", ""), request.form.get("repeated", ""))
        return _enter(console().logins.begin(chosen))
    is_valid = Password.load().awaits(token)
    return page("password", is_valid=is_valid, shortest=SHORTEST), 200 if is_valid else 410


@pages.post("/logout/")
def log_out() -> Response:
    console().logins.end(login())
    return go_to(url_for("access.log_in"))


@pages.get("/session/")
def session() -> ResponseReturnValue:
    """For static/session.js, which reports activity and leaves the screen on a 401."""
    return "", 204


def _enter(new: Login) -> Response:
    wanted = request.args.get("next", "")
    response = go_to(wanted if _LOCAL_PATH.fullmatch(wanted) else "/")
    address = console().address
    response.set_cookie(
        address.cookie, new.cookie, secure=address.is_secure, httponly=True, samesite="Strict"
    )
    return response
