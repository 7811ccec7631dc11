"""What needs a person next."""

from flask import Blueprint, g

from federation.node import activity, approvals
from federation.node.approvals import Standing
from federation.node.archive import mislabels, search, sources
from federation.node.archive.store import open_archive
from federation.node.console.context import console, page, served
from federation.node.pacs import journal, settings

pages = Blueprint("overview", __name__)


@pages.get("/")
def home() -> str:
    archive = open_archive()
    tasks = [served(name) for name in g.node.tasks]
    return page(
        "overview",
        worker=activity.current(),
        receiver=None if settings.load().missing else journal.events()[0],
        waiting=[run for run in approvals.runs() if run.active and run.standing is Standing.WAITING],
        jobs=console().jobs.recent,
        tasks=[
            {
                "task": task,
                "counts": search.counts(archive, task),
                "suspects": mislabels.count(archive, task),
                "sources": sources.sources_of(archive, task.name),
            }
            for task in tasks
        ],
    )
