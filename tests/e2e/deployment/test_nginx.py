"""deploy/nginx.conf in real nginx. Loopback addresses stand for the proxy's machine and a person's."""

import csv
import json
import os
import re
import shutil
import socket
import ssl
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from tests.e2e.certificates import write_certificates
from tests.e2e.processes import CONFERRA, NODE, Process, wait_for
from tests.prometheus import SCRAPER, TOKEN, samples_in

CONFIGURATION = Path(__file__).parents[3] / "deploy" / "nginx.conf"
TASK = "xray-pneumonia"
PROXY, PERSON, CLAIMED = "127.0.0.2", "127.0.0.7", "192.0.2.9"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def configure(folder, edits):
    site = CONFIGURATION.read_text()
    for shipped, ours in edits.items():
        assert shipped in site
        site = site.replace(shipped, ours)
    folders = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in TEMPORARY)
    # The default logs stand where a distribution's would, so that whatever falls through to them is seen.
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log info; events {{}}"
        f"http {{ access_log {folder}/default.log; proxy_bind {PROXY}; {folders}\n{site} }}"
    )
    return folder / "nginx.conf"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("nginx is not on PATH")
    folder, home = tmp_path_factory.mktemp("nginx"), tmp_path_factory.mktemp("portal")
    authority = write_certificates(folder).authority
    secure, plain, inner = free_port(), free_port(), free_port()
    url = f"https://127.0.0.1:{secure}"
    edits = {
        "127.0.0.1:8000": f"127.0.0.1:{inner}",
        "listen 443": f"listen 127.0.0.1:{secure}",
        "listen 80": f"listen 127.0.0.1:{plain}",
        "/etc/conferra": str(folder),
        "/var/log/nginx": str(folder),
    }
    environment = {"CONFERRA_URL": url, "FORWARDED_ALLOW_IPS": PROXY}
    environment |= {"CONFERRA_METRICS_TOKEN": TOKEN, "CONFERRA_LOG_JSON": "1"}
    with (
        Process([*CONFERRA, "serve", "--port", inner], home, **environment) as portal,
        Process([nginx, "-c", configure(folder, edits)], folder),
    ):
        portal.wait_for_text("Conferra is at")
        tls = ssl.create_default_context(cafile=authority)
        browser = httpx.Client(
            base_url=url,
            transport=httpx.HTTPTransport(verify=tls, local_address=PERSON),
            headers={"Origin": url, "X-Forwarded-For": CLAIMED, "X-Forwarded-Proto": "http"},
            timeout=60,
        )
        browser.get("/login/").raise_for_status()
        password = (home / "portal" / "first-password").read_text().strip()
        form = {
            "username": "admin",
            "password": password,
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        assert browser.post("/login/", data=form).status_code == 302
        browser.headers["X-CSRFToken"] = browser.cookies["csrftoken"]
        addresses = {"plain": f"http://127.0.0.1:{plain}", "inner": f"http://127.0.0.1:{inner}"}
        yield SimpleNamespace(
            portal=portal, folder=folder, url=url, authority=authority, tls=tls, browser=browser, **addresses
        )


def scrape(site):
    return samples_in(site.browser.get("/metrics", headers=SCRAPER))


def test_a_node_behind_a_private_ca_trains_while_a_page_listens(site, synthetic_folder, tmp_path):
    browser = site.browser
    untouched = {kind: (site.folder / kind).stat().st_mtime_ns for kind in TEMPORARY}
    hospital = browser.post("/api/v1/hospitals/", json={"name": "North"}).json()
    joining = [site.url, hospital["join_code"], "--ca", site.authority, "--allow-unmasked"]
    cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
    address = f"ws{site.url.removeprefix('http')}/dashboard/socket"
    with (
        connect(address, ssl=site.tls, origin=site.url, additional_headers=cookie, proxy=None) as page,
        Process(
            [*NODE, "join", *joining, "--task", TASK, "--data", synthetic_folder(TASK)], tmp_path
        ) as node,
    ):
        node.wait_for_text("Waiting for work")
        assert page.recv(60) == "changed"
        node.wait_until(lambda: scrape(site)["conferra_nodes", "online"] == 1)
        settings = {"task": TASK, "architecture": "mobilenet", "pixels": 64, "hospitals": [hospital["id"]]}
        run = f"/api/v1/runs/{browser.post('/api/v1/runs/', json=settings).json()['id']}/"
        node.wait_until(lambda: browser.get(run).json()["status"] != "running")
        assert browser.get(run).json()["status"] == "finished", node.output

    # Far above nginx's default limit of 1 MB, and none of it touched the proxy's disk.
    assert browser.get(run).json()["bytes_received"] > 10 * 2**20
    assert untouched == {kind: (site.folder / kind).stat().st_mtime_ns for kind in TEMPORARY}
    assert scrape(site)["conferra_runs", "finished"] == 1
    assert scrape(site)["conferra_requests_total", "POST", "/api/v1/runs/", "201"] == 1
    assert ("conferra_requests_total", "GET", "/api/v1/runs/<pk>/", "200") in scrape(site)
    # A socket is logged as it closes: the page's and the node's.
    wait_for(lambda: (site.folder / "conferra.log").read_text().count(" GET 101 ") == 2, 20)


def test_the_audit_log_has_the_real_sender_whatever_they_claim(site):
    entries = csv.DictReader(site.browser.get("/audit/export/").text.splitlines())
    assert {entry["address"] for entry in entries if entry["actor"] == "admin"} == {PERSON}
    claims = {"X-Forwarded-For": CLAIMED, "X-Forwarded-Proto": "https"}
    assert httpx.get(f"{site.inner}/login/", headers=claims, trust_env=False).status_code == 403


def test_a_plain_probe_needs_no_tls_or_host_name(site):
    for path in "/health", "/health/ready", "/health/live":
        answer = httpx.get(site.inner + path, headers={"Host": "balancer"}, trust_env=False, timeout=60)
        assert (answer.status_code, answer.text) == (200, "ok\n")


def test_no_log_holds_a_search_term_and_the_id_joins_the_two(site):
    address, headers = "/audit/?search=Roe", {"Referer": f"{site.url}/cases/?search=Roe"}
    request_id = site.browser.get(address, headers=headers).headers["X-Request-ID"]
    assert httpx.get(site.plain + address, trust_env=False).status_code == 301
    # Nginx refuses this one itself, which is when it writes an error's line.
    with site.tls.wrap_socket(
        socket.create_connection(("127.0.0.1", httpx.URL(site.url).port)), server_hostname="127.0.0.1"
    ) as sender:
        sender.sendall(f"POST {address} HTTP/1.1\r\nHost: x\r\nContent-Length: {2**32}\r\n\r\n".encode())
        assert b" 413 " in sender.recv(100)

    wait_for(
        lambda: request_id in site.portal.output and " 413 " in (site.folder / "conferra.log").read_text()
    )
    proxy_logs = "".join(file.read_text() for file in site.folder.glob("*.log"))
    assert request_id in proxy_logs and "Roe" not in proxy_logs + site.portal.output
    line = json.loads(re.search(f".*{request_id}.*", site.portal.output)[0])
    assert (line["route"], line["status"]) == ("/audit/", 200)
