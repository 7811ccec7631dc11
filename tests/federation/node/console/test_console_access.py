import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from federation.errors import ConferraError
from federation.home import home
from federation.node.console import uploads
from federation.node.console.address import Address
from federation.node.console.app import create_app
from federation.node.console.context import Console
from federation.node.console.failures import explained
from federation.node.console.logins import GUESS_SECONDS, GUESSES, LONGEST_LOGIN_SECONDS, Logins
from federation.node.console.password import Password, new_link

PASSWORD = "a long phrase with an \u00e9"
SCRIPT = {"X-Background": "1"}
IDLE = 900


class Clock:
    now = 1e9

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def app(tmp_path, monkeypatch, clock):
    monkeypatch.setenv("CONFERRA_HOME", str(tmp_path))
    return create_app(Console(Address(), Logins(IDLE, clock)))


def local(link):
    return "{0.path}?{0.query}".format(urlsplit(link))


@pytest.fixture
def client(app):
    client = app.test_client()
    assert (
        client.post(local(new_link()), data={"password": PASSWORD, "repeated": PASSWORD}).status_code == 303
    )
    client.csrf = {"X-CSRFToken": re.search(r'token" value="(.+?)"', client.get("/hub/").text)[1]}
    return client


def test_every_route_needs_the_login_and_every_change_the_token(app, client):
    stranger, checked = app.test_client(), 0
    for rule in app.url_map.iter_rules():
        if rule.endpoint in ("static", "access.log_in", "access.password"):
            continue
        path = re.sub("<.+?>", "1", rule.rule)
        for method in rule.methods - {"OPTIONS"}:
            assert stranger.open(path, method=method, headers=SCRIPT).status_code == 401, path
            if method in ("POST", "PUT"):
                assert client.open(path, method=method).status_code == 403, path
                foreign = client.csrf | {"Origin": "http://localhost:8000"}
                assert client.open(path, method=method, headers=foreign).status_code == 403, path
                checked += 1
    assert checked > 20


def test_answers_are_not_cached_framed_or_given_to_other_names(client):
    headers = client.get("/hub/").headers
    assert headers["Cache-Control"] == "no-store"
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert client.get("/login/", headers={"Host": "[::1]:9000"}).status_code == 200
    for name in ("rebound.example", "127.0.0.1.example:8800", "["):
        assert client.get("/login/", headers={"Host": name}).status_code in (400, 421)
    cookie = client.get_cookie("conferra_console_8800")
    assert (cookie.http_only, cookie.same_site) == (True, "Strict")


def test_the_link_works_once_and_a_reset_ends_logins(app, client):
    link = local(new_link())
    assert client.get("/session/").status_code == 401
    assert client.post("/login/", data={"password": PASSWORD}).status_code == 400
    for first, second in (("short", "short"), (PASSWORD, PASSWORD + "x")):
        assert client.post(link, data={"password": first, "repeated": second}).status_code == 400
    chosen = {"password": PASSWORD, "repeated": PASSWORD}
    assert [client.post(link, data=chosen).status_code for _ in range(2)] == [303, 400]
    assert client.post("/password/", data=chosen).status_code == 400
    stored = (home("console") / "password.json").read_text()
    assert "phrase" not in stored and "scrypt" in stored


def test_an_old_link_and_a_newer_file_are_refused(app):
    link = local(new_link())
    Password.load().model_copy(update={"link_expires": 1}).save()
    assert app.test_client().get(link).status_code == 410
    (home("console") / "password.json").write_text('{"format": 2}')
    assert "newer Conferra" in app.test_client().get("/login/").text


def test_guesses_are_throttled_and_a_login_leads_only_to_this_site(client, clock):
    def log_in(password, then="/"):
        return client.post("/login/", query_string={"next": then}, data={"password": password})

    assert [log_in("wrong").status_code for _ in range(GUESSES)] == [400] * GUESSES
    assert log_in(PASSWORD).status_code == 429
    clock.now += GUESS_SECONDS
    assert log_in(PASSWORD.replace("\u00e9", "e\u0301"), "/runs/?page=2").location == "/runs/?page=2"
    assert [log_in(PASSWORD, away).location for away in ("//other.example", "/\\other.example")] == ["/", "/"]


def test_only_a_person_keeps_a_login_alive(client, clock):
    for headers, status in (({}, 204), (SCRIPT, 204), (SCRIPT, 401)):
        clock.now += IDLE * 0.6
        assert client.get("/session/", headers=headers).status_code == status


def test_a_busy_login_ends_too(client, clock):
    statuses = []
    for _ in range(LONGEST_LOGIN_SECONDS // 600):
        clock.now += 600
        statuses.append(client.get("/session/").status_code)
    assert statuses[-2:] == [204, 401]


def test_logging_out_ends_the_login_at_the_node(client):
    client.post("/logout/", headers=client.csrf)
    assert client.get("/hub/").location == "/login/?next=/hub/"


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "0.0.0.0"},
        {"host": "0.0.0.0", "public_url": "https://node.example"},
        {"public_url": "http://node.example"},
        {"cert": Path("cert.pem")},
        {"port": 70000},
    ],
)
def test_no_address_beyond_loopback_goes_without_tls(fields):
    with pytest.raises(ConferraError):
        Address(**fields)


def test_behind_a_proxy_only_its_name_is_answered():
    address = Address(public_url="https://Node.example/")
    assert [address.answers_to(name) for name in ("node.example", "localhost:8800")] == [True, False]
    assert address.cookie == "__Host-conferra_console_443"


def test_an_upload_is_used_only_whole(app):
    store = uploads.Uploads()
    token = store.begin("/../x", 4)
    store.add(token, 0, b"ab")
    for wrong in (
        lambda: store.path(token),
        lambda: store.add(token, 0, b"cd"),
        lambda: store.begin("a", 2**60),
    ):
        with pytest.raises(ConferraError):
            wrong()
    store.add(token, 2, b"cd")
    path = store.path(token)
    assert (path.name, path.read_bytes()) == ("upload.bin", b"abcd")


def test_an_unexpected_error_names_no_patient(caplog):
    assert "Jane" not in explained(KeyError("Jane Doe")) + caplog.text
    assert "KeyError" in caplog.text
