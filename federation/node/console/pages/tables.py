"""Labels from an uploaded table: a preview that changes nothing, then the same choices applied."""

from functools import partial
from typing import Any

from flask import Blueprint, abort, request, url_for
from flask.typing import ResponseReturnValue

from federation.data.tables import ChoiceNeededError
from federation.node.archive.label_tables import clear_tables, label_from_table
from federation.node.archive.store import open_archive
from federation.node.console.context import console, go_to, is_ticked, page, served, start_job, typed
from federation.progress import Progress

pages = Blueprint("tables", __name__, url_prefix="/tasks/<name>/table")

ROLES = {
    "label": "Label",
    "file": "File name",
    "instance": "SOP Instance UID",
    "series": "Series UID",
    "study": "Study UID",
    "accession": "Accession number",
    "patient": "Patient id",
}


@pages.get("/")
def upload(name: str) -> str:
    return page("table", task=served(name))


@pages.post("/preview")
def preview(name: str) -> ResponseReturnValue:
    token, choices = typed("table"), _choices()
    read = partial(label_from_table, open_archive(), served(name), console().uploads.path(token), **choices)

    def work(progress: Progress) -> dict[str, Any]:
        shown = {"token": token, "roles": ROLES, **choices}
        try:
            return shown | {"report": read(progress=progress)}
        except ChoiceNeededError as question:
            return shown | {"question": question}

    return start_job("Previewing a label table", name, "preview", work)


@pages.post("/apply/<int:number>")
def apply(name: str, number: int) -> ResponseReturnValue:
    """With the choices of the preview that was seen."""
    job = console().jobs.find(number)
    if not (job and (job.task, job.kind, job.state) == (name, "preview", "done")):
        abort(404, "The console no longer remembers that preview. Send the table again.")
    choices = {key: job.result[key] for key in _choices()}
    task, path = served(name), console().uploads.take(job.result["token"])
    write = partial(label_from_table, open_archive(), task, path, write=True, **choices)
    return start_job("Applying a label table", name, "table", lambda progress: write(progress=progress), path)


@pages.post("/discard")
def discard(name: str) -> ResponseReturnValue:
    console().uploads.drop(typed("table"))
    return go_to(url_for("tables.upload", name=name), "The table is discarded.")


@pages.post("/clear")
def clear(name: str) -> ResponseReturnValue:
    work = partial(clear_tables, open_archive(), served(name))
    return start_job("Taking back tables' labels", name, "cleared", work)


def _choices() -> dict[str, Any]:
    columns = {role: request.form.get(f"column-{role}", "") for role in ROLES}
    pairs = zip(request.form.getlist("written"), request.form.getlist("meant"), strict=False)
    return {
        "name": "The table",
        "sheet": request.form.get("sheet") or None,
        # Once a preview has shown its guesses, a role left empty is meant to have no column.
        "columns": {role: heading for role, heading in columns.items() if heading or is_ticked("guessed")},
        "mapping": {written: meant for written, meant in pairs if meant},
        "all_studies": is_ticked("all_studies"),
    }
