"""A short seeded run of Schemathesis. CONFERRA_LONG_FUZZ=1 makes it a long one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.access.runs import TASK, waiting_run
from tests.e2e.processes import wait_for
from tests.portal.cases.uploads import drawn

PHASES, EXAMPLES = ("coverage,fuzzing", "100") if os.environ.get("CONFERRA_LONG_FUZZ") else ("fuzzing", "10")


@pytest.fixture
def fuzz(portal, tmp_path):
    def run(role, selection, real_values):
        """With made-up ids alone, every request would end at 404. Deleting gets only those."""
        config = [
            f"[[operations]]\ninclude-path-regex = '{pattern}'\nexclude-method = 'DELETE'\n"
            f"parameters = {{{', '.join(f'{name!r} = {value!r}' for name, value in values.items())}}}\n"
            for pattern, values in real_values.items()
        ]
        (tmp_path / "schemathesis.toml").write_text("".join(config))
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{portal.url}/api/v1/schema/"),
            *("--header", f"Authorization: Bearer {portal.tokens[role]}", selection, "/cases/"),
            *("--checks", "not_a_server_error", "--phases", PHASES, "--max-examples", EXAMPLES),
            *("--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(result.stdout, result.stderr)
        assert result.returncode == 0, portal.process.output
        assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 50

    return run


def test_a_clinicians_requests_cause_no_server_error(portal, fuzz):
    api = portal.api("clinician")
    case = api.post("cases/", data={"task": TASK}, files={"image": drawn()}).json()
    wait_for(lambda: api.get(f"cases/{case['id']}/").json()["overlays"])
    parts = {"image_id": case["images"][0]["id"], "overlay_id": case["explanations"][0]["id"]}
    real_values = {"/cases/.id./": {"id": case["id"], **parts}, "/cases/(batch/)?$": {"body.task": TASK}}
    fuzz("clinician", "--include-path-regex", real_values)
    api.delete(f"cases/{case['id']}/")


def test_an_admins_requests_cause_no_server_error(portal, fuzz):
    api = portal.api("admin")
    model = api.get(f"tasks/{TASK}/").json()["live_model"]
    with waiting_run(portal) as run:
        real_values = {
            "/hospitals/.id./": {"id": api.get("hospitals/").json()["results"][0]["id"]},
            "/models/.id./": {"id": model},
            "/tasks/.name./": {"name": TASK},
            "/runs/.id./": {"id": run},
            "/runs/$": {"body.task": TASK},
        }
        try:
            fuzz("admin", "--exclude-path-regex", real_values)
        finally:
            api.post(f"models/{model}/make-live/")
