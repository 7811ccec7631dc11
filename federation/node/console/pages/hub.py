"""Joining a hub, and the keys of this node and its peers."""

import hashlib
from pathlib import Path

from flask import Blueprint, g, request, url_for
from flask.typing import ResponseReturnValue

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.node import activity, membership
from federation.node.console.context import console, go_to, page, typed
from federation.node.console.uploads import discard
from federation.node.state import open_ledger
from federation.privacy import pins
from federation.privacy.identity import Identity

pages = Blueprint("hub", __name__, url_prefix="/hub")

_LARGEST_AUTHORITY = 2**21


@pages.route("/", methods=["GET", "POST"])
def join() -> ResponseReturnValue:
    if request.method == "POST":
        state = membership.join(typed("url"), typed("code"), _authority())
        return go_to(url_for("tasks.listing"), f"Joined {state.url} as {state.hospital}.")
    if g.node is None:
        return page("join")
    return page(
        "hub",
        worker=activity.current(),
        fingerprint=Identity(g.node.secret).public.fingerprint,
        peers=pins.Pins.of(open_ledger()).fingerprints,
    )


@pages.post("/trust")
def trust() -> ResponseReturnValue:
    pins.trust(open_ledger(), typed("hospital"), typed("fingerprint"))
    return go_to(url_for("hub.join"), f"From now on, only that key is accepted for {typed('hospital')}.")


def _authority() -> Path | None:
    """Named by its content, so that a failed try cannot replace the one in use."""
    if not typed("ca"):
        return None
    upload = console().uploads.take(typed("ca"))
    with upload.open("rb") as file:
        content = file.read(_LARGEST_AUTHORITY + 1)
    discard(upload)
    if len(content) > _LARGEST_AUTHORITY or b"-----BEGIN CERTIFICATE-----" not in content:
        raise ConferraError("The authority's file is not a PEM certificate.")
    kept = home("authorities") / f"{hashlib.sha256(content).hexdigest()[:16]}.pem"
    write_whole(kept, content)
    return kept
