import re
import socket

import httpx
import pytest
from django.test import Client
from django_otp.plugins.otp_totp.models import TOTPDevice

from federation.errors import ConferraError
from portal.environment import Provider, oidc_provider
from tests.oidc_provider import new_key

PASSWORD = "a long and unusual phrase"


def way_back(departure):
    """Where the provider sends the browser that this page sends to it."""
    return httpx.get(departure["Refresh"].partition("url=")[2], trust_env=False).headers["Location"]


def sign_on(destination="/account/"):
    browser = Client()
    return browser.get(way_back(browser.post("/login/sso/", {"next": destination})))


def who_is(browser):
    user = browser.get("/login/").context["user"]
    return user.username if user.is_authenticated else None


@pytest.fixture
def open_link(pages_as, admin):
    def form(user):
        link = re.search(r"/password/[^<]+", pages_as(admin).post(f"/people/{user.id}/link/").text)[0]
        browser = Client()
        return browser, browser.get(link).url

    return form


@pytest.fixture
def connect(open_link, provider):
    def tie(user):
        browser, form = open_link(user)
        browser.get(way_back(browser.post(form, {"sso": "yes"})))
        user.refresh_from_db()
        return browser

    return tie


def test_a_link_ties_an_identity_to_an_account_in_place_of_its_password(connect, clinician):
    clinician.reset_password()
    assert who_is(connect(clinician)) == "clinician"
    assert not clinician.has_usable_password()
    arrival = sign_on()
    assert (arrival.url, who_is(arrival.client)) == ("/account/", "clinician")
    assert sign_on("https://example.com/").url == "/"


def test_no_claim_chooses_or_makes_an_account(provider, admin):
    provider.claims = {"sub": "admin", "preferred_username": "admin", "email": "admin"}
    browser = sign_on().client
    assert "No active account" in browser.get("/login/").text
    assert who_is(browser) is None


@pytest.mark.parametrize(
    "claims",
    [
        {"aud": "another"},
        {"iss": "https://example.com"},
        {"exp": 1},
        {"nonce": "old"},
        {"sub": "staff-2"},
        None,
    ],
    ids=str,
)
def test_a_wrong_id_token_logs_nobody_in(connect, provider, clinician, claims):
    connect(clinician)
    if claims:
        provider.claims |= claims
    else:
        provider.key = new_key()
    assert who_is(sign_on().client) is None


def test_the_way_back_works_once_and_only_in_the_browser_that_left(connect, clinician):
    connect(clinician)
    browser, other = Client(), Client()
    other.post("/login/sso/")
    address = way_back(browser.post("/login/sso/"))
    other.get(address)
    browser.get(address)
    assert (who_is(browser), who_is(other)) == ("clinician", None)
    browser.post("/logout/")
    browser.get(address)
    assert who_is(browser) is None


def test_an_identity_has_one_account(connect, clinician, operator):
    connect(clinician)
    assert "Another account" in connect(operator).get("/login/").text


def test_a_link_that_was_spent_meanwhile_ties_nothing(open_link, provider, clinician):
    browser, form = open_link(clinician)
    address = way_back(browser.post(form, {"sso": "yes"}))
    clinician.reset_password()
    assert "already used" in browser.get(address, follow=True).text


def test_a_code_and_an_active_account_are_still_needed(connect, clinician):
    connect(clinician)
    TOTPDevice.objects.create(user=clinician)
    assert sign_on().url == "/login/code/"
    clinician.is_active = False
    clinician.save()
    assert sign_on().url == "/login/"


def test_setting_a_password_unties_the_identity(connect, open_link, clinician):
    connect(clinician)
    browser, form = open_link(clinician)
    browser.post(form, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert who_is(sign_on().client) is None


def test_a_provider_that_is_absent_or_down(db, client, settings):
    assert "single sign-on" not in client.get("/login/").text
    assert client.post("/login/sso/").status_code == 404
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        settings.OIDC = Provider(f"http://127.0.0.1:{not_listening.getsockname()[1]}", "id", "secret")
        assert "cannot be reached" in client.post("/login/sso/", follow=True).text


def test_a_partial_or_unsafe_configuration_stops_the_portal(monkeypatch):
    monkeypatch.setenv("CONFERRA_OIDC_ISSUER", "http://id.example.org")
    monkeypatch.setenv("CONFERRA_OIDC_CLIENT_ID", "id")
    with pytest.raises(ConferraError, match="needs CONFERRA_OIDC_CLIENT_SECRET"):
        oidc_provider()
    monkeypatch.setenv("CONFERRA_OIDC_CLIENT_SECRET", "secret")
    with pytest.raises(ConferraError, match="Plain HTTP"):
        oidc_provider()
