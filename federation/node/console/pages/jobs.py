"""The progress and the result of long work."""

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from federation.node.console.context import console, go_to, page, served

pages = Blueprint("jobs", __name__)


@pages.route("/jobs/<int:number>/", methods=["GET", "POST"])
def progress(number: int) -> ResponseReturnValue:
    job = console().jobs.find(number) or abort(404, "The console no longer remembers that work.")
    if request.method == "POST":
        job.should_stop = True
        return go_to(request.path)
    if (job.kind, job.state) == ("preview", "done"):
        # Its rows name patients, so it is shown only while the table is kept.
        console().uploads.path(job.result["token"])
    return page("job", job=job, task=served(job.task))
