"""A node behind what hospitals have: a private CA, a proxy, and a firewall that blocks websockets."""

import json
import re
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from federation.data.folders import list_folder
from federation.data.tasks import built_in_task
from federation.protocol import Problem
from tests.e2e.certificates import write_certificates
from tests.e2e.processes import CONFERRA, NODE, Process, finished, wait_for

TASK, OTHER_TASK = "xray-pneumonia", "ct-lung"
ISSUE_TOKEN = (
    "from portal.accounts.models import User; print('token', User.objects.get().issue_token('test'))"
)


@pytest.fixture(scope="module")
def portal(tmp_path_factory):
    home = tmp_path_factory.mktemp("portal")
    authority, cert, key = write_certificates(home)
    with Process([*CONFERRA, "serve", "--port", "0", "--cert", cert, "--key", key], home) as process:
        process.wait_for_text("Conferra is at")
        shell = Process([*CONFERRA, "shell", "--command", ISSUE_TOKEN], home)
        assert shell.popen.wait() == 0
        process.url, process.authority = re.search(r"https\S+", process.output)[0], authority
        process.tls = ssl.create_default_context(cafile=authority)
        headers = {"Authorization": f"Bearer {re.search(r'token (.+)', shell.output)[1]}"}
        process.api = httpx.Client(
            base_url=f"{process.url}/api/v1/",
            headers=headers,
            verify=process.tls,
            trust_env=False,
            timeout=60,
        )
        yield process


@pytest.fixture
def join(portal, request, synthetic_folder, tmp_path):
    hospital = portal.api.post("hospitals/", json={"name": request.node.name}).json()

    def start(url, *options, **environment):
        command = [
            *NODE,
            "join",
            url,
            hospital["join_code"],
            "--task",
            TASK,
            "--data",
            synthetic_folder(TASK),
            "--allow-unmasked",
            *options,
        ]
        return Process(command, tmp_path, **environment)

    start.hospital = hospital["id"]
    return start


def train(portal, node, hospital, task=TASK):
    node.wait_for_text("Waiting for work")
    settings = {"task": task, "architecture": "edge", "pixels": 64, "hospitals": [hospital]}
    run = portal.api.post("runs/", json=settings).json()["id"]
    wait_for(lambda: portal.api.get(f"runs/{run}/").json()["status"] != "running")
    assert portal.api.get(f"runs/{run}/").json()["status"] == "finished", node.output


def test_through_a_proxy_with_a_private_ca_until_revoked(portal, join, tmp_path):
    if not shutil.which("tinyproxy"):
        pytest.skip("tinyproxy is not on PATH")
    with join(portal.url) as distrusting:
        assert distrusting.popen.wait(60) == 1
        assert "pass --ca FILE" in distrusting.output

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "proxy.conf").write_text(f'Port {port}\nListen 127.0.0.1\nLogFile "{tmp_path}/proxy.log"\n')
    with subprocess.Popen(["tinyproxy", "-d", "-c", tmp_path / "proxy.conf"]) as proxy:
        try:
            wait_for(lambda: (log := tmp_path / "proxy.log").exists() and "Accepting" in log.read_text())
            with join(
                portal.url, "--ca", portal.authority, HTTPS_PROXY=f"http://127.0.0.1:{port}", NO_PROXY=""
            ) as node:
                train(portal, node, join.hospital)
                assert (tmp_path / "proxy.log").read_text().count("CONNECT 127.0.0.1") >= 2
                portal.api.post(f"hospitals/{join.hospital}/revoke/")
                assert node.popen.wait(20) == 1
                assert "revoked" in node.output
        finally:
            proxy.kill()


def test_by_polling_where_websockets_are_blocked(portal, join):
    blocked = []

    class Firewall(BaseHTTPRequestHandler):
        def forward(self):
            if "Upgrade" in self.headers:
                blocked.append(self.path)
                return self.send_error(403)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = portal.api.request(
                self.command, portal.url + self.path, content=body, headers=dict(self.headers)
            )
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            return self.wfile.write(answer.content)

        do_GET = do_POST = do_PUT = forward

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Firewall) as firewall:
        threading.Thread(target=firewall.serve_forever, daemon=True).start()
        with join(f"http://127.0.0.1:{firewall.server_port}") as node:
            train(portal, node, join.hospital)
            assert portal.api.get(f"hospitals/{join.hospital}/").json()["node"]["online"]
        firewall.shutdown()
    assert blocked


def test_an_operator_decides_on_each_run_and_reads_what_was_sent(portal, join, tmp_path, synthetic_folder):
    def command(*words, status=0):
        return finished(tmp_path, *words, program=NODE, status=status).stdout

    def start(**settings):
        settings |= {"task": TASK, "architecture": "edge", "pixels": 64, "hospitals": [join.hospital]}
        run = portal.api.post("runs/", json=settings).json()["id"]
        node.wait_until(lambda: shown(run)["hospitals"][0]["state"] == "waiting for approval")
        return run

    def shown(run):
        return portal.api.get(f"runs/{run}/").json()

    with join(portal.url, "--ca", portal.authority) as node:
        node.wait_for_text("Waiting for work")
        command("allow", "--task", TASK, "--policy", "ask")
        run = start()
        assert "The hub reads yours." in command("runs", str(run))
        command("add-task", "--task", OTHER_TASK, "--data", str(synthetic_folder(OTHER_TASK)))
        command("allow", "--task", OTHER_TASK, "--policy", "unmasked")
        train(portal, node, join.hospital, OTHER_TASK)
        assert command("sent", "--run", str(run), "--json") == ""
        command("approve", str(run), "--yes")
        node.wait_until(lambda: shown(run)["status"] != "running")
        assert shown(run)["status"] == "finished", node.output

        log = command("sent", "--json")
        entries = map(json.loads, log.splitlines())
        updates = [entry for entry in entries if (entry["kind"], entry["run"]) == ("update", run)]
        assert sum(entry["bytes"] for entry in updates) == shown(run)["bytes_received"]
        assert updates[0]["tensors"]["counts/images"] == [5, 2] and updates[0]["masked"] is False
        assert updates[-1]["details"]["figures"]["auc"] > 0.5
        assert json.loads((tmp_path / "node.json").read_text())["credential"] not in log

        run = start(strategy="fedavg", rounds=1000, warm_start=False)
        command("approve", str(run), "--yes")
        node.wait_until(lambda: shown(run)["round"] > 0)
        command("refuse", str(run))
        node.wait_until(lambda: shown(run)["status"] == "paused")
        assert shown(run)["hospitals"][0]["state"] == "refused"
        before = command("sent", "--run", str(run), "--json").splitlines()

        patient = list_folder(synthetic_folder(TASK), built_in_task(TASK)).entries[0].patient
        assert f"run {run}" in command("withdraw", patient, "--yes").lower()
        command("approve", str(run), "--yes")
        node.wait_until(lambda: shown(run)["hospitals"][0]["state"] != "refused")
        portal.api.post(f"runs/{run}/resume/")
        node.wait_until(lambda: shown(run)["hospitals"][0]["detail"] == Problem.IMAGES_CHANGED)
        after = command("sent", "--run", str(run), "--json").splitlines()
        assert [json.loads(line)["kind"] for line in after[len(before) - 1 :]] == ["failure"] * 2
        portal.api.post(f"runs/{run}/cancel/")

        hospital = f"hospitals/{join.hospital}/"
        counts = node.wait_until(lambda: portal.api.get(hospital).json()["node"]["counts"][TASK])
        assert list(counts) == list(built_in_task(TASK).labels)
