"""Choosing the hub's tasks, and what may be done with each one's images."""

from flask import Blueprint, g, request, url_for
from flask.typing import ResponseReturnValue

from federation.errors import ConferraError
from federation.node import membership
from federation.node.console.context import go_to, is_ticked, page, served, typed
from federation.node.state import open_ledger
from federation.privacy.budget import spent
from federation.protocol import Policy

pages = Blueprint("tasks", __name__, url_prefix="/tasks")


@pages.route("/", methods=["GET", "POST"])
def listing() -> ResponseReturnValue:
    if request.method == "POST":
        task = membership.add_task(typed("task"))
        return go_to(url_for("sources.add", name=task.name), f"This node now serves “{task.title}”.")
    try:
        offered, trouble = list(membership.hub_tasks().values()), ""
    except ConferraError as error:
        offered, trouble = [], str(error)
    return page(
        "tasks",
        served=[served(name) for name in g.node.tasks],
        others=[task for task in offered if task.name not in g.node.tasks],
        trouble=trouble,
    )


@pages.route("/<name>/permissions/", methods=["GET", "POST"])
def permissions(name: str) -> ResponseReturnValue:
    task = served(name)
    if request.method == "POST":
        policy = next((each for each in Policy if each == typed("policy")), Policy.ASK)
        ticks = {field: is_ticked(field) for field in ("weights", "only_private", "counts")}
        membership.allow(name, policy, epsilon=typed("epsilon"), delta=typed("delta"), **ticks)
        return go_to(request.path, "The permissions are saved.")
    allowed = g.node.permissions_for(name)
    return page("permissions", task=task, allowed=allowed, policies=Policy, spent=spent(open_ledger(), name))


@pages.post("/<name>/drop")
def drop(name: str) -> ResponseReturnValue:
    title = served(name).title
    membership.drop_task(name)
    return go_to(url_for("tasks.listing"), f"This node no longer serves “{title}”.")
