import re
import sqlite3
import zipfile
from contextlib import closing

import httpx
import pytest

from federation import protocol
from tests.e2e.processes import CONFERRA, Demo, Process, finished, wait_for
from tests.portal.cases.uploads import drawn

TASK = "xray-pneumonia"


def start_a_run_that_waits(portal):
    admin, credential = portal.api("admin"), "c" * 43
    code = admin.post("hospitals/", json={"name": "Hospital B"}).json()["join_code"]
    headers = {protocol.VERSION_HEADER: protocol.VERSION, "Authorization": f"Bearer {credential}"}
    with httpx.Client(base_url=f"{portal.url}/node/", headers=headers, trust_env=False) as node:
        node.post("enrol", json={"code": code, "credential": credential})
        node.post("heartbeat", json={"tasks": [TASK]})
        run = admin.post("runs/", json={"task": TASK, "architecture": "mobilenet"}).json()["id"]
        wait_for(lambda: node.get("work").json()["work"])
    return run


def test_a_backup_of_a_running_portal_restores_into_an_empty_home(portal, tmp_path):
    clinician, backup, home = portal.api("clinician"), tmp_path / "backup.zip", tmp_path / "home"
    case = clinician.post(
        "cases/", data={"task": TASK, "reference": "bed 4"}, files={"image": drawn()}
    ).json()
    pixels = f"cases/{case['id']}/images/{case['images'][0]['id']}/pixels/"
    run = start_a_run_that_waits(portal)
    head = finished(portal.home, "verifyaudit").stdout.split()[-1]
    finished(portal.home, "backup", backup)

    assert any(path.is_file() for path in (portal.home / "portal" / "runs").rglob("*"))
    portal.api("admin").post(f"runs/{run}/cancel/")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(backup).namelist()}
    assert tops == {"backup.json", "portal.sqlite3", "secret-key", "models", "scans"}
    assert backup.stat().st_mode & 0o077 == 0

    finished(home, "restore", backup)
    assert (home / "portal" / "secret-key").read_text() == (portal.home / "portal" / "secret-key").read_text()
    finished(home, "verifyaudit", "--since", head)
    with Process([*CONFERRA, "serve", "--port", "0"], home) as process:
        process.wait_for_text("Conferra is at")
        restored = Demo(process, re.search(r"http\S+", process.output)[0], portal.tokens, portal.passwords)
        again = restored.api("clinician")
        assert again.get(f"cases/{case['id']}/").json()["reference"] == "bed 4"
        assert again.get(pixels).raise_for_status().content == clinician.get(pixels).content
        fresh = again.post("cases/", data={"task": TASK}, files={"image": drawn()}).json()
        assert fresh["probabilities"] == pytest.approx(case["probabilities"])
        assert "restored from a backup" in restored.api("admin").get(f"runs/{run}/").json()["error"]
    database = sqlite3.connect(home / "portal" / "portal.sqlite3")
    with closing(database), pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute("DELETE FROM audit_entry")
