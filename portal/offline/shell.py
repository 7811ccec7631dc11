"""The page and its files: all that the service worker keeps. Nothing here depends on who asks."""

import base64
import json
import posixpath
import re
from functools import cache
from pathlib import Path

import numpy as np
from django.conf import settings
from django.template.loader import render_to_string

from explain.heatmaps import Heatmap
from explain.methods import Method
from explain.overlays import DEFAULT_OPACITY, layer, legend_colours
from federation.assets import STATIC_FOLDER
from federation.data.synthetic.png import MARK, MARK_WITHIN
from federation.imaging.display import to_png
from federation.imaging.reader import read_image
from federation.imaging.refusals import DAMAGED, SIGNATURES
from federation.messages import digest_of
from portal.offline import leases

SERVICE_WORKER = STATIC_FOLDER / "offline" / "service-worker.js"
_OF_THE_PORTAL = ("base.css", "base.js", "icon.svg", "cases/stage.css", "cases/room.css")
_KEPT = (".js", ".mjs", ".wasm", ".css", ".png")
_IMPORT = re.compile(r'^import .* from "(\.[^"]+\.js)";$', re.MULTILINE)


@cache
def files() -> dict[str, Path]:
    """By name under static/, with every module that they import. A stored .gz is not part of the name."""
    own = {
        path.relative_to(STATIC_FOLDER).as_posix().removesuffix(".gz"): path
        for path in sorted((STATIC_FOLDER / "offline").rglob("*.*"))
    }
    found = {name: path for name, path in own.items() if name.endswith(_KEPT) and path != SERVICE_WORKER}
    found |= {name: STATIC_FOLDER / name for name in _OF_THE_PORTAL}
    unread = [name for name in found if name.endswith(".js")]
    while unread:
        importer = unread.pop()
        for relative in _IMPORT.findall(found[importer].read_text("utf-8")):
            if (name := posixpath.normpath(f"{importer}/../{relative}")) not in found:
                found[name] = STATIC_FOLDER / name
                unread.append(name)
    return found


@cache
def release() -> str:
    """In every file's address, so that a kept page never meets another release's modules."""
    contents = [_rendered("/").encode(), *(path.read_bytes() for path in (SERVICE_WORKER, *files().values()))]
    return digest_of(b"".join(contents))[:12]


def files_at() -> str:
    return f"/offline/files/{release()}/"


@cache
def page() -> str:
    return _rendered(files_at())


def service_worker() -> str:
    addresses = ["/offline/", "/offline/manifest.json", *(files_at() + name for name in files())]
    shell = json.dumps({"release": release(), "addresses": addresses})
    return f"const SHELL = {shell};\n{SERVICE_WORKER.read_text('utf-8')}"


def _rendered(files_at: str) -> str:
    from federation.models.card import RESEARCH_NOTICE

    ramp = Heatmap(Method.GRADCAM, np.linspace(0, 1, 256, dtype=np.float32)[None])
    setup = {
        "expired": leases.EXPIRED,
        "replaced": leases.REPLACED,
        "idle_minutes": settings.IDLE_MINUTES,
        "palette": _text(layer(ramp).tobytes()),
        "colours": legend_colours(Method.GRADCAM),
        "reading": {
            "damaged": DAMAGED,
            "formats": {signature.decode(): name for signature, name in SIGNATURES.items()},
            "synthetic_mark": [MARK.decode(), MARK_WITHIN],
            "probes": {"opaque": _probe(3), "translucent": _probe(4)},
        },
    }
    context = {
        "files_at": files_at,
        "setup": setup,
        "days": leases.DAYS,
        "legend": Method.GRADCAM.legend_text,
        "opacity": DEFAULT_OPACITY,
        "notice": RESEARCH_NOTICE,
    }
    # With no request, the page can hold no name and no token.
    return render_to_string("offline/page.html", context)


def _probe(channels: int) -> dict[str, str]:
    """A PNG and the portal's pixels of it. Some browsers add noise to what a canvas gives back."""
    png = to_png(np.random.default_rng(0).integers(0, 256, (24, 24, channels), np.uint8))
    return {"png": _text(png), "sha256": digest_of(read_image(png).scans[0].pixels.tobytes())}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
