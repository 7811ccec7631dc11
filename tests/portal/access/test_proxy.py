"""Who a request is taken to be from. tests/e2e/deployment has the same with real nginx."""

from ipaddress import ip_network

import pytest
from django.test import override_settings
from hypothesis import given
from hypothesis import strategies as st

from federation.errors import ConferraError
from portal.monitoring.environment import trusted_proxies
from portal.web.proxy import as_sent
from tests.portal.access.test_guard import call

PROXY, PERSON, STRANGER = "10.0.0.5", "192.0.2.1", "192.0.2.66"


@pytest.fixture(autouse=True, scope="module")
def _trusting():
    with override_settings(TRUSTED_PROXIES=[ip_network("10.0.0.0/24")]):
        yield


def forwarded(address, scheme="https"):
    return {
        name: value for name, value in (("X-Forwarded-For", address), ("X-Forwarded-Proto", scheme)) if value
    }


def sender(peer, *addresses, kind="http"):
    headers = [*((b"x-forwarded-for", each.encode()) for each in addresses), (b"x-forwarded-proto", b"https")]
    scope = as_sent({"type": kind, "scheme": "http", "client": (peer, 1), "headers": headers})
    return scope["client"][0], scope["scheme"]


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        (PROXY, forwarded(PERSON), 200),
        (f"::ffff:{PROXY}", forwarded(PERSON), 200),
        (PROXY, {}, 403),
        (PROXY, forwarded(PERSON, "http"), 403),
        (PROXY, forwarded(PERSON, "https, http"), 403),
        (PROXY, forwarded("127.0.0.1", "http"), 403),
        (PROXY, forwarded(PERSON, None), 403),
        (PROXY, forwarded(None), 403),
        (PROXY, forwarded("unknown"), 403),
        (STRANGER, forwarded(PERSON), 403),
        (STRANGER, forwarded("127.0.0.1", "http"), 403),
        ("127.0.0.1", forwarded(PERSON), 403),
        ("127.0.0.1", {}, 200),
    ],
)
def test_plain_http_passes_only_from_this_machine_or_for_a_trusted_proxys_https(peer, headers, status):
    assert call("/static/base.css", headers, scheme="http", address=peer).status_code == status


@given(claim=st.text() | st.ip_addresses().map(str), real=st.ip_addresses(v=4).map(str))
def test_no_claim_changes_the_sender(claim, real):
    assert sender(PROXY, f"{claim}, {real}") == sender(PROXY, claim, real) == (real, "https")
    assert sender(STRANGER, claim) == (STRANGER, "http")


def test_a_port_is_dropped_and_a_socket_is_secure():
    assert sender(PROXY, f"{PERSON}:4711") == (PERSON, "https")
    assert sender(PROXY, "[2001:db8::1]:4711", kind="websocket") == ("2001:db8::1", "wss")


@pytest.mark.django_db(transaction=True)
def test_strangers_behind_a_proxy_are_counted_apart(settings):
    settings.REQUESTS_PER_MINUTE = settings.REQUESTS_PER_MINUTE | {"stranger": 1}
    senders = (PERSON, f"198.51.100.1, {PERSON}", STRANGER)
    answers = [call("/login/", forwarded(each), scheme="http", address=PROXY) for each in senders]
    assert [answer.status_code for answer in answers] == [200, 429, 200]


@pytest.mark.parametrize("written", ["*", "0.0.0.0/0", "::/0", "proxy.example.org", "10.0.0.5/24"])
def test_trusting_everyone_or_a_mistyped_proxy_stops_the_portal(monkeypatch, written):
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", written)
    with pytest.raises(ConferraError, match="FORWARDED_ALLOW_IPS"):
        trusted_proxies(default="")
