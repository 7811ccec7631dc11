"""The console as a Flask application."""

from datetime import datetime

from flask import Flask, g
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug.exceptions import HTTPException

from federation.assets import STATIC_FOLDER, TEMPLATES_FOLDER
from federation.errors import ConferraError
from federation.node.console import guard
from federation.node.console.context import Console, is_from_script, page
from federation.node.console.failures import explained
from federation.node.console.logins import TooManyGuessesError
from federation.node.console.pages import (
    access,
    browsing,
    hub,
    images,
    jobs,
    overview,
    pacs,
    runs,
    sent,
    sources,
    tables,
    tasks,
    uploads,
    withdrawals,
)
from federation.node.console.routing import RowNumber

_PAGES = (
    access,
    uploads,
    hub,
    overview,
    tasks,
    sources,
    jobs,
    browsing,
    images,
    tables,
    withdrawals,
    pacs,
    runs,
    sent,
)


def create_app(console: Console) -> Flask:
    app = Flask(__name__, "/static", STATIC_FOLDER, template_folder=TEMPLATES_FOLDER)
    app.extensions["console"] = console
    app.url_map.converters["int"] = RowNumber
    app.jinja_env.filters.update(number="{:,}".format, count=_count, when=_when)
    app.jinja_env.globals.update(csrf=_csrf_field)
    app.before_request(guard.check_request)
    app.after_request(guard.protect)
    app.register_error_handler(Exception, _refuse)
    for module in _PAGES:
        app.register_blueprint(module.pages)
    return app


def _refuse(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        status, detail = error.code or 500, error.description or ""
    elif isinstance(error, ConferraError):
        status, detail = 429 if isinstance(error, TooManyGuessesError) else 400, explained(error)
    else:
        status, detail = 500, explained(error)
    if is_from_script():
        return {"detail": detail}, status
    return page(
        "problem", heading="Not found" if status == 404 else "That did not work", detail=detail
    ), status


def _csrf_field() -> Markup:
    """Named as in the portal, whose scripts the console shares."""
    token = g.login.csrf if g.get("login") else ""
    return Markup('<input type="hidden" name="csrfmiddlewaretoken" value="{}">').format(token)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _when(moment: datetime | float) -> str:
    seconds = moment.timestamp() if isinstance(moment, datetime) else moment
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")
