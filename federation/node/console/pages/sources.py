"""Bringing images in from a folder, a zip or a DICOMweb server, and what each source left out."""

import hashlib
from functools import partial

from flask import Blueprint, g, request, url_for
from flask.typing import ResponseReturnValue

from federation.errors import ConferraError
from federation.node import membership
from federation.node.archive import folders, sources, zips
from federation.node.archive.sources import Tally, Trouble
from federation.node.archive.store import open_archive
from federation.node.console.context import (
    console,
    go_to,
    is_ticked,
    page,
    served,
    start_job,
    typed,
    typed_path,
)
from federation.node.console.routing import Paging
from federation.node.pacs import dicomweb
from federation.progress import Progress

pages = Blueprint("sources", __name__, url_prefix="/tasks/<name>")

_TROUBLES = {
    Trouble.SKIPPED: "Skipped files",
    Trouble.IMAGE_WITHOUT_LABEL: "Files with no label",
    Trouble.ROW_WITHOUT_IMAGE: "Rows with no image",
    Trouble.NOTE: "Notes",
}


@pages.get("/add/")
def add(name: str) -> str:
    archive = open_archive()
    return page(
        "add",
        task=served(name),
        watched=g.node.folders.get(name),
        sources=sources.sources_of(archive, name),
        troubles=_trouble_counts(name),
    )


@pages.post("/add/folder")
def folder(name: str) -> ResponseReturnValue:
    task, path = served(name), typed_path("folder")
    if path.is_file():
        if is_ticked("watch"):
            raise ConferraError(f"Only a folder can be watched, and {path} is a file.")
        return start_job(
            "Reading a zip", name, "import", partial(zips.import_zip, open_archive(), task, path)
        )
    if not path.is_dir():
        raise ConferraError(f"The node finds no folder or zip at {path}.")
    if is_ticked("watch"):
        membership.add_task(name, path)
    work = folders.sync if is_ticked("watch") else folders.import_folder
    return start_job("Reading a folder", name, "import", partial(work, open_archive(), task, path))


@pages.post("/add/unwatch")
def unwatch(name: str) -> ResponseReturnValue:
    membership.unwatch(served(name).name)
    return go_to(url_for("sources.add", name=name), "The folder is no longer watched.")


@pages.post("/add/zip")
def zipped(name: str) -> ResponseReturnValue:
    task, path = served(name), console().uploads.take(typed("zip"))

    def work(progress: Progress) -> Tally:
        # Named by its content, so that the same zip carries on and another is a source of its own.
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return zips.import_zip(open_archive(), task, path, progress, name=f"Upload {digest[:10]}")

    return start_job("Reading a zip", name, "import", work, upload=path)


@pages.post("/add/dicomweb")
def query(name: str) -> ResponseReturnValue:
    server = dicomweb.Server(
        typed("url"),
        token=typed("token"),
        user=typed("user"),
        password=request.form.get("password", ""),
        ca=typed_path("ca") if typed("ca") else None,
        allow_http=is_ticked("allow_http"),
    )
    fields = ("modality", "since", "until", "body_part", "patient", "accession")
    wanted = dicomweb.Query(**{field: typed(field) for field in fields})
    work = partial(dicomweb.fetch, served(name).name, server, wanted)
    return start_job("Fetching from DICOMweb", name, "import", work)


@pages.get("/left-out/")
def left_out(name: str) -> str:
    task, counts = served(name), _trouble_counts(name)
    kind = next((each for each in counts if each.value == request.args.get("kind")), Trouble.SKIPPED)
    paging = Paging(counts[kind][1], 100)
    problems = sources.problems(open_archive(), name, kind, paging.offset, paging.size)
    return page("left_out", task=task, troubles=counts, kind=kind, problems=problems, paging=paging)


def _trouble_counts(name: str) -> dict[Trouble, tuple[str, int]]:
    return {
        kind: (title, sources.count_problems(open_archive(), name, kind)) for kind, title in _TROUBLES.items()
    }
