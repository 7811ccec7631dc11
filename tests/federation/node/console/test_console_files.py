"""Files that reach the console, and how long their patients stay in it."""

import re
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest

from federation.home import home
from federation.node import definitions
from federation.node.console import uploads
from federation.node.console.address import Address
from federation.node.console.app import create_app
from federation.node.console.context import Console
from federation.node.console.logins import Logins
from federation.node.console.password import new_link
from federation.node.state import NodeState
from tests.archived import XRAY, png
from tests.e2e.processes import wait_for

TASK = f"/tasks/{XRAY.name}"


@pytest.fixture
def console(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(uploads, "SWEEP_SECONDS", 0.05)
    NodeState(url="", credential="", secret="", hospital="North", tasks_without_folder=[XRAY.name]).save()
    definitions.remember([XRAY])
    return Console(Address(), Logins(900))


@pytest.fixture
def client(console):
    client, link = create_app(console).test_client(), urlsplit(new_link())
    client.post(f"{link.path}?{link.query}", data=dict.fromkeys(("password", "repeated"), "a long phrase"))
    token = re.search(r'token" value="(.+?)"', client.get(f"{TASK}/table/").text)[1]
    client.environ_base["HTTP_X_CSRFTOKEN"] = token
    return client


def uploaded(console, data):
    console.uploads.add(token := console.uploads.begin("csv", len(data)), 0, data)
    return token


def test_an_upload_expires_though_nobody_comes_back(console, monkeypatch):
    monkeypatch.setattr(uploads, "UNUSED_SECONDS", 0.5)
    uploaded(console, b"Jane Doe")
    wait_for(lambda: not any(home("console", "uploads").iterdir()), 30)


def test_a_discarded_tables_rows_are_no_longer_shown(console, client):
    token = uploaded(console, b"file,label\nJane Doe.png,normal\n")
    preview = client.post(f"{TASK}/table/preview", data={"table": token}).location
    wait_for(lambda: "Jane Doe" in client.get(preview).text, 30)
    client.post(f"{TASK}/table/discard", data={"table": token})
    assert "Jane Doe" not in (page := client.get(preview).text) and "no longer kept" in page


def test_a_zip_on_the_node_is_read_in_place(console, client, tmp_path):
    with ZipFile(path := tmp_path / "export.zip", "w") as zipped:
        zipped.writestr("normal/a.png", png(1))
    refused = client.post(f"{TASK}/add/folder", data={"folder": path, "watch": "yes"})
    assert "Only a folder can be watched" in refused.text
    client.post(f"{TASK}/add/folder", data={"folder": path})
    wait_for(lambda: console.jobs.recent[0].is_over, 30)
    assert "1 image" in client.get(f"{TASK}/").text and path.exists()
