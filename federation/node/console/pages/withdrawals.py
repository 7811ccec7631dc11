"""Withdrawing a patient, and the runs that had used their images."""

from flask import Blueprint, abort, request, url_for
from flask.typing import ResponseReturnValue

from federation.errors import ConferraError
from federation.node.archive import search, withdrawal
from federation.node.archive.store import open_archive
from federation.node.console.context import go_to, login, page, typed
from federation.node.console.routing import Paging, as_number

pages = Blueprint("withdrawals", __name__, url_prefix="/withdrawals")


@pages.get("/")
def listing() -> str:
    past = withdrawal.past(open_archive())
    paging = Paging(len(past), 50)
    return page("withdrawals", past=past[paging.offset : paging.offset + paging.size], paging=paging)


@pages.post("/ask")
def ask() -> ResponseReturnValue:
    number = as_number(typed("image"))
    patient = search.image(open_archive(), number).patient if number else typed("patient")[:200]
    if not patient:
        raise ConferraError("Give the patient's id.")
    return go_to(url_for("withdrawals.confirm", key=login().keep_search(patient)))


@pages.route("/<key>/", methods=["GET", "POST"])
def confirm(key: str) -> ResponseReturnValue:
    patient = login().searches.get(key) or abort(404, "That request is over. Give the patient's id again.")
    if request.method == "POST":
        done = withdrawal.withdraw(open_archive(), patient)
        login().searches.pop(key, None)
        return go_to(
            url_for("withdrawals.listing"), f"The patient is withdrawn. Images erased: {done.images:,}."
        )
    return page("withdraw", typed=patient, preview=withdrawal.preview(open_archive(), patient))
