"""Files from static/node/forms.js, a piece at a time."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel

from federation.node.console.context import console, parsed_json
from federation.node.console.uploads import PIECE_BYTES

pages = Blueprint("uploads", __name__, url_prefix="/uploads")


class _Announcement(BaseModel):
    suffix: str
    size: int


@pages.post("/")
def begin() -> ResponseReturnValue:
    file = parsed_json(_Announcement)
    return {"token": console().uploads.begin(file.suffix, file.size), "piece": PIECE_BYTES}


@pages.put("/<token>/<int:offset>")
def add(token: str, offset: int) -> ResponseReturnValue:
    console().uploads.add(token, offset, request.get_data())
    return "", 204
