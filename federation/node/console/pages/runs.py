"""Approving or refusing a run, after seeing what would leave the hospital."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from federation.node import activity, approvals
from federation.node.console.context import go_to, page, typed
from federation.node.description import describe

pages = Blueprint("runs", __name__, url_prefix="/runs")


@pages.get("/")
def listing() -> str:
    return page("runs", runs=approvals.runs(200), worker=activity.current())


@pages.route("/<int:number>/", methods=["GET", "POST"])
def run(number: int) -> ResponseReturnValue:
    if request.method == "POST":
        approve = typed("decision") == "approve"
        approvals.decide(typed("key"), approve, by="the console")
        return go_to(request.path, f"Run {number} is {'approved' if approve else 'refused'}.")
    known = approvals.find(number)
    return page("run", run=known, description=describe(known))
