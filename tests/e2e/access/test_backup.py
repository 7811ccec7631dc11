import re
import sqlite3
import zipfile
from contextlib import closing

import pytest

from tests.e2e.access.runs import TASK, waiting_run
from tests.e2e.processes import CONFERRA, Demo, Process, finished
from tests.portal.cases.uploads import drawn


def test_a_backup_of_a_running_portal_restores_into_an_empty_home(portal, tmp_path):
    clinician, backup, home = portal.api("clinician"), tmp_path / "backup.zip", tmp_path / "home"
    case = clinician.post(
        "cases/", data={"task": TASK, "reference": "bed 4"}, files={"image": drawn()}
    ).json()
    pixels = f"cases/{case['id']}/images/{case['images'][0]['id']}/pixels/"
    with waiting_run(portal) as run:
        head = finished(portal.home, "verifyaudit").stdout.split()[-1]
        finished(portal.home, "backup", backup)
        assert any(path.is_file() for path in (portal.home / "portal" / "runs").rglob("*"))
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
