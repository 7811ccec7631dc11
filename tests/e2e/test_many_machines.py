"""What two web processes must agree on. tests/faults and test_main_job.py train on them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
import pytest
from websockets.sync.client import connect

from federation.privacy.identity import Identity
from federation.protocol import VERSION, VERSION_HEADER
from tests.e2e.portals import RunningPortal
from tests.e2e.processes import CONFERRA, Process, finished
from tests.faults.members import MAKE_ACCOUNTS, TASK, Api, accounts
from tests.stored.homes import unpack


@pytest.fixture(scope="module")
def portal(services, tmp_path_factory):
    with RunningPortal(tmp_path_factory.mktemp("home"), services, workers=0) as running:
        made = finished(running.home, "shell", "--command", MAKE_ACCOUNTS, **services.environment).stdout
        running.admins = [accounts(url, made)[0] for url in running.urls]
        yield running
        for process in running.processes:
            assert "Traceback" not in process.output


def at_once(ask, count):
    """`ask(web, number)`, spread over both web processes."""
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda number: ask(number % 2, number), range(count)))


def log_in(url, username, password):
    browser = httpx.Client(base_url=url, trust_env=False, timeout=60)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', browser.get("/login/").text)[1]
    fields = {"username": username, "password": password, "csrfmiddlewaretoken": token}
    return browser, browser.post("/login/", data=fields)


def as_node(url, path, credential, /, **fields):
    headers = {VERSION_HEADER: VERSION, "Authorization": f"Bearer {credential}"}
    return httpx.post(f"{url}/node/{path}", json=fields, headers=headers, trust_env=False, timeout=60)


def enrol(url, code, credential):
    keys = Identity(credential).public.model_dump()
    return as_node(url, "enrol", credential, code=code, credential=credential, keys=keys)


def test_processes_that_start_together_make_one_admin(portal):
    assert sum("Log in as admin" in web.output for web in portal.webs) == 1


def test_a_process_with_another_secret_key_is_refused(portal, services):
    environment = services.environment | {"CONFERRA_SECRET_KEY": "another" * 8}
    assert "another CONFERRA_SECRET_KEY" in finished(portal.home, "worker", status=1, **environment).stderr


def test_the_home_is_not_served_from_an_empty_sqlite(portal):
    assert "is on PostgreSQL" in finished(portal.home, "serve", "--port", "0", status=1).stderr


def test_the_audit_log_stays_one_chain(portal, services):
    at_once(lambda web, number: portal.admins[web].write("hospitals/", name=f"Chain {number}"), 60)
    finished(portal.home, "verifyaudit", **services.environment)
    assert services.ask("SELECT count(*) FROM audit_entry WHERE action = 'created'")[0][0] >= 60
    for change in ("UPDATE audit_entry SET actor = ''", "DELETE FROM audit_entry", "TRUNCATE audit_entry"):
        with pytest.raises(psycopg.IntegrityError, match="append-only"):
            services.ask(change)


def test_a_join_code_works_once_and_a_task_has_one_active_run(portal):
    code = portal.admins[0].write("hospitals/", name="Raced")["join_code"]
    joins = at_once(lambda web, number: enrol(portal.urls[web], code, f"{number:064}").status_code, 8)
    assert sorted(joins) == [200] + [400] * 7
    as_node(portal.urls[0], "heartbeat", f"{joins.index(200):064}", tasks=[TASK]).raise_for_status()
    run = {"task": TASK, "secure_aggregation": False}
    starts = at_once(lambda web, _: portal.admins[web].post("runs/", json=run).status_code, 8)
    assert sorted(starts) == [201] + [409] * 7


def test_wrong_passwords_are_counted_together(portal):
    statuses = [log_in(portal.urls[number % 2], "nobody", "wrong")[1].status_code for number in range(6)]
    assert statuses == [200] * 5 + [429]


def test_a_socket_hears_the_other_process_and_outlives_redis(portal, services):
    code = portal.admins[0].write("hospitals/", name="Heard")["join_code"]
    enrol(portal.urls[0], code, credential := "h" * 64).raise_for_status()
    browser, _ = log_in(portal.urls[0], "admin", portal.first_password)
    cookie = {"Cookie": f"sessionid={browser.cookies['sessionid']}"}
    address = portal.urls[1].replace("http", "ws") + "/dashboard/socket"
    with connect(address, origin=portal.urls[1], additional_headers=cookie, proxy=None) as socket:

        def beat_in_silence():
            with suppress(TimeoutError):
                while True:
                    socket.recv(1.5)
            as_node(portal.urls[0], "heartbeat", credential, tasks=[f"task-{next(beats)}"]).raise_for_status()

        beats = iter(range(3))
        beat_in_silence()
        assert socket.recv(30) == "changed"
        services.redis.kill()
        beat_in_silence()
        services.redis.restart()
        assert socket.recv(30) == "changed", "What happened meanwhile was not made up for."
        beat_in_silence()
        assert socket.recv(30) == "changed"


def test_a_stored_portal_moves_whole(services, tmp_path):
    then = unpack(max(Path(__file__).parents[1].glob("stored/format-*.zip")), tmp_path)
    services.postgres.ask("CREATE DATABASE moved")
    environment = services.environment | {
        "DATABASE_URL": services.postgres.url("moved"),
        "REDIS_URL": services.redis.url.removesuffix("0") + "1",
        "CONFERRA_RETENTION_DAYS": "36500",
    }
    assert "movedatabase" in finished(tmp_path, "worker", status=1, **environment).stderr
    assert "secret-key" in finished(tmp_path, "movedatabase", status=1, **environment).stderr
    environment["CONFERRA_SECRET_KEY"] = (tmp_path / "portal" / "secret-key").read_text()
    finished(tmp_path, "migrate")
    before = json.loads(finished(tmp_path, "dumpdata", "--all").stdout)

    finished(tmp_path, "movedatabase", **environment)

    after = json.loads(finished(tmp_path, "dumpdata", "--all", **environment).stdout)
    # As text, so that the order of keys counts.
    [added] = set(map(json.dumps, after)) ^ set(map(json.dumps, before))
    assert "moved to PostgreSQL" in added
    with Process([*CONFERRA, "serve", "--port", "0"], tmp_path, **environment) as web:
        web.wait_for_text("Conferra is at")
        clinician = Api(re.search(r"http\S+", web.output)[0], then["tokens"]["clinician"])
        files = {"image": (tmp_path / "synthetic.png").read_bytes()}
        again = clinician.post("cases/", data={"task": TASK}, files=files).json()
        assert again["probabilities"] == pytest.approx(then["case"]["probabilities"], abs=1e-3)
        assert list(again["probabilities"]) == list(then["case"]["probabilities"])
    finished(tmp_path, "verifyaudit", **environment)
