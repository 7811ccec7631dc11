"""The log of everything that has left for the hub."""

from flask import Blueprint, Response

from federation.node import sent
from federation.node.console.context import page
from federation.node.console.routing import number_in_url

pages = Blueprint("sent", __name__, url_prefix="/sent")

_PAGE = 30


@pages.get("/")
def log() -> str:
    run = number_in_url("run")
    entries = sent.page(number_in_url("before"), _PAGE + 1, run)
    return page("sent", entries=entries[:_PAGE], has_older=len(entries) > _PAGE, run=run)


@pages.get("/export")
def export() -> Response:
    headers = {"Content-Disposition": "attachment; filename=sent.jsonl"}
    return Response(sent.export(number_in_url("run")), mimetype="application/x-ndjson", headers=headers)
