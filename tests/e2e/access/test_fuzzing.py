import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.portal.cases.uploads import drawn

TASK = "xray-pneumonia"
PHASES, EXAMPLES = ("coverage,fuzzing", "150") if os.environ.get("CONFERRA_LONG_FUZZ") else ("fuzzing", "10")


@pytest.fixture
def real_ids(portal):
    """With made-up ids, every request would end at 404."""
    clinician, admin = portal.api("clinician"), portal.api("admin")
    case = clinician.post("cases/", data={"task": TASK}, files={"image": drawn()}).json()
    hospital = admin.get("hospitals/").json()["results"][0]
    yield {
        "/cases/{id}": {
            "id": case["id"],
            "image_id": case["images"][0]["id"],
            "overlay_id": case["explanations"][0]["id"],
        },
        "/hospitals/{id}": {"id": hospital["id"]},
        "/models/{id}": {"id": case["model_version"]},
        "/tasks/{name}": {"name": TASK},
    }
    clinician.delete(f"cases/{case['id']}/")
    admin.post(f"models/{case['model_version']}/make-live/")


@pytest.mark.parametrize(("role", "selection"), [("clinician", "include"), ("admin", "exclude")])
def test_schemathesis_finds_no_server_error(portal, real_ids, tmp_path, role, selection):
    # Deleting is tried with made-up ids only, or the case would be gone for the rest.
    config = [
        f"[[operations]]\ninclude-path-regex = '{re.escape(path)}'\nexclude-method = 'DELETE'\n"
        f"parameters = {{{', '.join(f'{name} = {value!r}' for name, value in ids.items())}}}\n"
        for path, ids in real_ids.items()
    ]
    (tmp_path / "schemathesis.toml").write_text("".join(config))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{portal.url}/api/v1/schema/"),
        *("--header", f"Authorization: Bearer {portal.tokens[role]}", f"--{selection}-path-regex", "/cases/"),
        *("--checks", "not_a_server_error", "--phases", PHASES, "--max-examples", EXAMPLES),
        *("--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"),
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(run.stdout)
    assert run.returncode == 0, portal.process.output
    assert int(re.search(r"(\d+) generated", run.stdout)[1]) > 50
