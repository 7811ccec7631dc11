"""One image at a time in the viewer, and what a person changes there (static/node/bench.js)."""

from typing import Annotated, Any, Literal

from flask import Blueprint, abort, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, ConfigDict, Field

from federation.data.boxes import Box
from federation.imaging import editing
from federation.imaging.viewer import for_viewer
from federation.models.admission import Check
from federation.node.archive import pictures, review, search
from federation.node.archive.records import Image
from federation.node.archive.store import open_archive
from federation.node.console.context import page, parsed_json, served
from federation.node.console.selection import Selection, label_words

pages = Blueprint("images", __name__)

#: The digits, then letters that no tool has.
_LABEL_KEYS = "1234567890qtyuog"
_Boxes = Annotated[list[Box], Field(max_length=1000)]


class _Change(BaseModel):
    """Only the fields that are given change. Null takes back what a person has said."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    label: int | None = Field(default=None, ge=0, lt=2**32)
    boxes: _Boxes | None = None
    region: Box | None = None
    values: dict[str, str] = {}
    state: Literal["accepted", "rejected"] | None = None
    black_out: list[tuple[int, int, int, int]] = Field(default=[], max_length=1000)


@pages.get("/tasks/<name>/images/")
@pages.get("/tasks/<name>/images/<int:number>/")
def bench(name: str, number: int | None = None) -> str:
    task = served(name)
    selection = Selection(task)
    ids = selection.ids()
    if number is None:
        number = ids[0] if ids else abort(404, "No image is left in that list.")
    if _find(number).task != name:
        abort(404)
    if number not in ids:
        ids.insert(0, number)
    listing = "browsing.suspects" if "suspects" in selection.arguments else "browsing.images"
    back = f"{url_for(listing, name=name)}?{request.query_string.decode(errors='replace')}".rstrip("?")
    setup = {
        "task": task.model_dump(mode="json"),
        "ids": ids,
        "position": ids.index(number),
        "suggestions": selection.suggestions(),
    }
    return page("image", task=task, setup=setup, heading=selection.title, back=back, label_keys=_LABEL_KEYS)


@pages.route("/images/<int:number>", methods=["GET", "POST"])
def record(number: int) -> ResponseReturnValue:
    if request.method == "POST":
        _apply(_find(number).id, parsed_json(_Change))
    return _described(_find(number))


@pages.get("/images/<int:number>/pixels")
def pixels(number: int) -> ResponseReturnValue:
    return for_viewer(pictures.scan(open_archive(), _find(number).id))


@pages.get("/images/<int:number>/thumbnail")
def thumbnail(number: int) -> ResponseReturnValue:
    return pictures.thumbnail(open_archive(), _find(number).id), {"Content-Type": "image/png"}


def _find(number: int) -> Image:
    return search.image(open_archive(), number)


def _apply(number: int, change: _Change) -> None:
    archive, given = open_archive(), change.model_fields_set
    if "boxes" in given:
        review.set_boxes(archive, number, change.boxes)
    if "label" in given:
        review.set_label(archive, [number], change.label)
    if "region" in given:
        review.set_region(archive, number, change.region)
    if "values" in given:
        review.set_values(archive, number, change.values)
    if change.black_out:
        review.black_out(archive, number, [editing.Box(*box) for box in change.black_out])
    if change.state == "accepted":
        review.accept(archive, [number], text_seen=True)
    elif change.state == "rejected":
        review.reject(archive, [number])
    elif "state" in given:
        review.undecide(archive, [number])


def _described(image: Image) -> dict[str, Any]:
    about = {
        "Patient": image.patient if image.has_patient_id else "No id was given",
        "File": image.name,
        "Frame": f"{image.frame + 1} of {image.frames}" if image.frames > 1 else "",
        "Label from": image.origin and f"a {image.origin}",
    }
    return {
        "id": image.id,
        "state": image.state,
        "trains": image.trains,
        "concerns": [reason for _, reason in image.concerns],
        "has_text": any(check == Check.BURNED_IN_TEXT for check, _ in image.concerns),
        "problem": image.problem,
        "measures": list(image.measures.items()),
        "label": image.label,
        "words": label_words(served(image.task), image.label),
        "origin": image.origin,
        "boxes": image.boxes,
        "region": image.crop,
        "values": image.values,
        "about": [[name, text] for name, text in about.items() if text],
    }
