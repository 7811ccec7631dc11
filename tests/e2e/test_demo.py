import socket
import stat
from urllib.parse import urlsplit

import pytest

from federation.data.synthetic import SYNTHETIC_TASKS
from tests.e2e.processes import CONFERRA, NODE, Demo, Process


def test_the_synthetic_demo_has_its_tasks_live_and_says_what_they_are(demo):
    assert stat.S_IMODE((demo.home / "demo.json").stat().st_mode) == 0o600
    live = [model for model in demo.api("admin").get("models/").json()["results"] if model["live"]]
    assert sorted(model["task"] for model in live) == sorted(SYNTHETIC_TASKS)
    assert all(model["synthetic"] for model in live)
    assert all(password in demo.process.output for password in demo.passwords.values())
    assert all("synthetic" in sample.name for sample in (demo.home / "samples").glob("*/*"))


def test_a_folder_is_trained_on_once_and_ctrl_c_leaves_nothing_running(tmp_path, synthetic_folder):
    data = ["--data", synthetic_folder("ct-lung"), "--task", "ct-lung"]
    command = [*CONFERRA, "demo", "--port", "0", "--hospitals", "1", "--architecture", "edge", *data]
    starts = []
    for _ in range(2):
        with Process(command, tmp_path) as process:
            starts.append(Demo.when_live(process))
            assert starts[-1].api("admin").get("runs/").json()["count"] == 1
            assert process.stop() == 0
            assert "Traceback" not in process.output
    assert starts[0].passwords == starts[1].passwords
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(starts[1].url).port))
    # The node's lock would be held if it had outlived the demo.
    with Process([*NODE, "run"], tmp_path / "demo" / "nodes" / "0") as node:
        node.wait_for_text("Waiting for work")
