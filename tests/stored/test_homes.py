import re
import sqlite3
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from federation.models.bundle import load_bundle
from federation.models.card import Card
from federation.node import participant  # noqa: F401 (defines the kinds of ledger entry)
from federation.node.console.password import Password
from federation.node.state import NodeState
from federation.privacy.ledger import FORMAT, Entry
from tests.e2e.processes import CONFERRA, NODE, Demo, Process
from tests.stored.homes import METHODS, TASK, unpack
from tests.stored.hospital import contents

HOMES = sorted(Path(__file__).parent.glob("format-*.zip"))


def test_the_present_format_has_a_stored_home():
    newest = max(FORMAT, *(model.model_fields["format"].default for model in (Card, NodeState)))
    assert [home.stem for home in HOMES][:newest] == [f"format-{n}" for n in range(1, newest + 1)]


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.stem)
def test_a_stored_home_opens_whole(archive, tmp_path):
    then = unpack(archive, tmp_path)
    with Process([*CONFERRA, "serve", "--port", "0"], tmp_path, CONFERRA_RETENTION_DAYS="36500") as portal:
        portal.wait_for_text("Conferra is at")
        demo = Demo(portal, re.search(r"http\S+", portal.output)[0], then["tokens"], {})
        admin, clinician = demo.api("admin"), demo.api("clinician")

        case = clinician.get(f"cases/{then['case']['id']}/").json()
        for field in ("status", "label", "probabilities", "model_version", "reference", "agrees", "note"):
            assert case[field] == then["case"][field]
        for method in METHODS:
            overlay = clinician.get(demo.url + urlsplit(case["overlays"][method]).path)
            assert overlay.content.startswith(b"\x89PNG")
        files = {"image": (tmp_path / "synthetic.png").read_bytes()}
        again = clinician.post("cases/", data={"task": TASK}, files=files).json()
        assert again["probabilities"] == pytest.approx(case["probabilities"], abs=1e-3)

        for model in then["models"]:
            assert admin.get(f"models/{model['id']}/").json()["live"] == model["live"]
            assert load_bundle(tmp_path / "portal" / "models" / model["id"])[0] == model["id"]
            assert admin.get(f"models/{model['id']}/evidence/").status_code == 200
        statuses = [run["status"] for run in admin.get("runs/").json()["results"]]
        assert statuses == ["finished"] * len(then["models"])

        hospital = tmp_path / "hospital"
        if "hospital" in then:
            assert contents(hospital, TASK) == then["hospital"]
            assert Password.model_validate_json((hospital / "console" / "password.json").read_text()).hashed
        NodeState.stored(hospital).model_copy(update={"url": demo.url}).save(hospital)
        status = Process([*NODE, "status"], hospital)
        assert status.popen.wait(60) == 0
        for line in ("The hub is reachable", "pinned for 'Demo hospital B'", "Spent: epsilon 8 of 10"):
            assert line in status.output
    assert Process([*CONFERRA, "verifyaudit"], tmp_path).popen.wait(60) == 0

    kinds = {kind.__name__: kind for kind in Entry.__subclasses__()}
    entries = sqlite3.connect(hospital / "ledger.sqlite3").execute("SELECT kind, fields FROM entries")
    opened = {type(kinds[kind].model_validate_json(fields)) for kind, fields in entries}
    assert len(opened) >= 9
