"""What every view can reach, and the ways in which a view ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from flask import abort, current_app, g, jsonify, redirect, render_template, request, url_for
from pydantic import BaseModel, ValidationError
from werkzeug import Response

from federation.data.tasks import Task
from federation.errors import ConferraError
from federation.node.console.address import Address
from federation.node.console.jobs import Jobs
from federation.node.console.logins import Login, Logins
from federation.node.console.uploads import Uploads
from federation.node.membership import served_task
from federation.progress import Progress

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass
class Console:
    address: Address
    logins: Logins
    jobs: Jobs = field(default_factory=Jobs)
    uploads: Uploads = field(default_factory=Uploads)


def console() -> Console:
    return current_app.extensions["console"]


def login() -> Login:
    return g.login


def is_from_script() -> bool:
    """A script's request is no sign that somebody is still at the screen."""
    return "X-Background" in request.headers


def page(name: str, **values: Any) -> str:
    return render_template(f"node/{name}.html", **values)


def go_to(url: str, message: str = "") -> Response:
    """Ends a form. static/node/forms.js sends it, so that a refusal leaves what was typed in place."""
    if message:
        login().messages.append(message)
    return jsonify(next=url) if is_from_script() else redirect(url, 303)


def start_job(
    title: str, task: str, kind: str, work: Callable[[Progress], Any], upload: Path | None = None
) -> Response:
    job = console().jobs.start(title, task, kind, work, upload)
    return go_to(url_for("jobs.progress", number=job.id))


def served(name: str) -> Task:
    if name not in g.node.tasks:
        abort(404, "This node does not serve that task.")
    return served_task(name)


def is_ticked(name: str) -> bool:
    return name in request.form


def typed_path(name: str) -> Path:
    """Explorer's "Copy as path" adds quotes."""
    path = Path(typed(name).strip('"').replace("\0", ""))
    if not path.is_absolute():
        raise ConferraError("Give the whole path on the node's machine, such as /srv/films.")
    return path


def typed(name: str) -> str:
    return request.form.get(name, "").strip()


def parsed_json(model: type[_Model]) -> _Model:
    try:
        return model.model_validate_json(request.get_data())
    except ValidationError:
        abort(400, "The request is not one that the console understands. Reload the page.")
