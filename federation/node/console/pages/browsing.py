"""A task's images as pages of thumbnails: the search, the quarantine and the likely mislabels."""

from functools import partial
from urllib.parse import urlencode

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from federation.errors import ConferraError
from federation.node.archive import mislabels, review, search
from federation.node.archive.records import State
from federation.node.archive.store import open_archive
from federation.node.console.context import go_to, is_ticked, login, page, served, start_job, typed
from federation.node.console.routing import Paging, as_number
from federation.node.console.selection import Selection, label_words

pages = Blueprint("browsing", __name__, url_prefix="/tasks/<name>")

_PAGE = 48


@pages.get("/")
def images(name: str) -> str:
    archive, task = open_archive(), served(name)
    selection = Selection(task)
    paging = Paging(search.count(archive, task, selection.query), _PAGE)
    return page(
        "images",
        task=task,
        selection=selection,
        paging=paging,
        images=search.find(archive, task, selection.query, paging.offset, paging.size),
        counts=search.counts(archive, task),
        states={"": "Any state"} | {state.value: state.capitalize() for state in State},
        labels={"": "Any label", "none": "No label"}
        | {str(index): label for index, label in enumerate(task.labels)},
        label_words=label_words,
    )


@pages.post("/search")
def find(name: str) -> ResponseReturnValue:
    arguments = {field: typed(field) for field in ("state", "label", "reason", "source") if typed(field)}
    if typed("text"):
        arguments["found"] = login().keep_search(typed("text")[:200])
    return go_to(f"{url_for('browsing.images', name=name)}?{urlencode(arguments)}".rstrip("?"))


@pages.post("/decide")
def decide(name: str) -> ResponseReturnValue:
    archive, selection = open_archive(), Selection(served(name))
    if is_ticked("all"):
        # Images that arrived after the page was shown have not been looked at.
        if len(ids := selection.ids()) != as_number(typed("all")):
            raise ConferraError("The list has changed since this page was shown. Reload it.")
    else:
        ids = [number for written in request.form.getlist("image") if (number := as_number(written))]
    if not ids:
        raise ConferraError("Tick some images first.")
    if typed("decision") == "accept":
        accepted = review.accept(archive, ids)
        message = f"Accepted {accepted:,} of {len(ids):,}."
        if accepted < len(ids):
            message += " An image that may have burned-in text is accepted only in the viewer."
    elif typed("decision") == "reject":
        review.reject(archive, ids)
        message = f"Rejected {len(ids):,}."
    else:
        raise ConferraError("Choose to accept or to reject.")
    return go_to(f"{url_for('browsing.images', name=name)}?{urlencode(request.args)}", message)


@pages.route("/mislabels/", methods=["GET", "POST"])
def suspects(name: str) -> ResponseReturnValue:
    archive, task = open_archive(), served(name)
    if request.method == "POST":
        return start_job("Looking for mislabels", name, "mislabels", partial(mislabels.find, task))
    paging = Paging(mislabels.count(archive, task), _PAGE)
    return page(
        "mislabels",
        task=task,
        paging=paging,
        suspects=mislabels.suspects(archive, task, paging.offset, paging.size),
        ranked_at=mislabels.ranked_at(archive, task),
        label_words=label_words,
    )
