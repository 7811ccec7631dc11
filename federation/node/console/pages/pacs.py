"""The DICOM receiver, its senders, and where its answers go."""

from collections.abc import Callable

from flask import Blueprint, abort, g, url_for
from flask.typing import ResponseReturnValue

from federation.node.console.context import go_to, page, served, typed, typed_path
from federation.node.pacs import journal, sending
from federation.node.pacs import settings as stored
from federation.node.pacs.settings import Purpose
from federation.node.pacs.tls import Tls

pages = Blueprint("pacs", __name__, url_prefix="/pacs")

_PURPOSES = {Purpose.ARCHIVE: "Keep for training", Purpose.OPINION: "Answer with an opinion"}


def _add_inbox() -> None:
    purpose = next((each for each in Purpose if each == typed("purpose")), None) or abort(400)
    stored.add_inbox(typed("title"), typed("task"), purpose)


def _use_tls() -> None:
    stored.use_tls(Tls(certificate=typed_path("certificate"), key=typed_path("key"), ca=typed_path("ca")))


_CHANGES: dict[str, Callable[[], None]] = {
    "listen": lambda: stored.listen_on(typed("address"), typed("port")),
    "add-inbox": _add_inbox,
    "remove-inbox": lambda: stored.remove_inbox(typed("title")),
    "allow-sender": lambda: stored.allow_sender(typed("title"), typed("address")),
    "remove-sender": lambda: stored.remove_sender(typed("title")),
    "answer-to": lambda: stored.answer_to(typed("title"), typed("host"), typed("port")),
    "wait": lambda: stored.wait_for_series(typed("seconds")),
    "use-tls": _use_tls,
    "no-tls": lambda: stored.use_tls(None),
}


@pages.get("/")
def settings() -> str:
    return page(
        "pacs",
        settings=stored.load(),
        events=journal.events(),
        answers=journal.recent_answers(20),
        tasks={name: served(name).title for name in g.node.tasks},
        purposes=_PURPOSES,
    )


@pages.post("/echo")
def echo() -> ResponseReturnValue:
    return go_to(url_for("pacs.settings"), sending.echo())


@pages.post("/<what>")
def change(what: str) -> ResponseReturnValue:
    (_CHANGES.get(what) or abort(404))()
    return go_to(url_for("pacs.settings"), "Saved.")
