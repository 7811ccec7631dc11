import re
from base64 import b32decode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.test import Client
from django.utils import timezone
from django_otp.oath import totp
from django_otp.plugins.otp_totp.models import TOTPDevice

from portal.accounts import login
from portal.accounts.throttle import LoginAttempt
from portal.audit.models import Entry


@pytest.fixture
def log_in(clinician):
    right = clinician.reset_password()

    def post(password=right, username="clinician", address="192.0.2.1"):
        fields = {"username": username, "password": password, "next": "/account/"}
        return Client(REMOTE_ADDR=address).post("/login/", fields)

    return post


@pytest.fixture
def device(clinician):
    return TOTPDevice.objects.create(user=clinician)


def code_of(key, steps_ahead=0):
    return {"code": f"{totp(key, drift=steps_ahead):06}"}


def is_logged_in(browser):
    return browser.get("/session/").status_code == 204


@pytest.mark.parametrize("username", ["clinician", "unknown"])
def test_five_wrong_passwords_shut_one_address_out_of_one_account(log_in, username):
    spellings = [username, username.upper(), f" {username}", username.title(), username]
    assert [log_in("wrong", spelling).status_code for spelling in spellings] == [200] * 5
    refusal = log_in(username=username)
    assert (refusal.status_code, is_logged_in(refusal.client)) == (429, False)
    assert "Too many failed logins" in refusal.text
    assert log_in(address="192.0.2.2").status_code == 302


def test_a_right_password_starts_the_count_again(log_in):
    for _ in range(3):
        assert [log_in("wrong").status_code for _ in range(4)] + [log_in().status_code] == [200] * 4 + [302]


def test_guesses_from_many_addresses_or_at_many_accounts_are_limited(log_in):
    for number in range(50):
        log_in("wrong", "unknown", f"198.51.100.{number}")
    assert log_in("wrong", "unknown", "198.51.100.200").status_code == 429
    for number in range(100):
        log_in("wrong", f"name{number}", f"2001:db8::{number}")
    assert log_in(address="2001:db8::ffff").status_code == 429
    assert log_in(address="2001:db8:1::1").status_code == 302


def test_guesses_at_the_same_time_are_counted():
    with ThreadPoolExecutor(8) as pool:
        assert 1 <= sum(pool.map(lambda _: LoginAttempt("admin", "192.0.2.1").begin(), range(40))) <= 5


def test_the_audit_log_has_logins_but_nothing_typed_by_mistake(log_in):
    log_in("wrong", "typed-password")
    log_in("wrong")
    log_in().client.post("/logout/")
    assert list(Entry.objects.values_list("actor", "action", "address")) == [
        ("clinician", action, "192.0.2.1") for action in ("failed to log in", "logged in", "logged out")
    ]


def test_two_step_login_is_on_only_once_a_code_has_matched(log_in):
    browser = log_in().client
    key = b32decode(
        re.search(r'id="totp-key">([^<]+)', browser.get("/account/two-step/").text)[1].replace(" ", "")
    )
    assert "wrong" in browser.post("/account/two-step/", code_of(key, 9)).text
    assert log_in().url == "/account/"
    browser.post("/account/two-step/", code_of(key))
    assert log_in().url == "/login/code/"
    assert 'id="totp-key"' not in browser.get("/account/two-step/").text
    browser.post("/account/two-step/", code_of(key, 1))
    assert log_in().url == "/account/"


def test_the_password_alone_opens_nothing_and_a_code_works_once(log_in, device):
    first, second, code = log_in().client, log_in().client, code_of(device.bin_key)
    assert not is_logged_in(first)
    assert first.get("/api/v1/cases/").status_code == 401
    assert first.post("/login/code/", code).url == "/account/"
    assert is_logged_in(first)
    assert "already used" in second.post("/login/code/", code).text
    assert not is_logged_in(second)


def test_wrong_codes_bring_a_wait_that_logging_in_again_does_not_end(log_in, device):
    TOTPDevice.objects.update(throttling_failure_count=5, throttling_failure_timestamp=timezone.now())
    assert "wait doubles" in log_in().client.post("/login/code/", code_of(device.bin_key)).text
    TOTPDevice.objects.update(throttling_failure_timestamp=timezone.now() - timedelta(minutes=1))
    log_in().client.post("/login/code/", {"code": "none"})
    assert TOTPDevice.objects.get().throttling_failure_count == 6


@pytest.mark.parametrize("meanwhile", ["time", "password", "disabled"])
def test_a_half_finished_login_lapses(log_in, device, clinician, monkeypatch, meanwhile):
    if meanwhile == "time":
        monkeypatch.setattr(login, "SECONDS_TO_GIVE_A_CODE", -1)
    browser = log_in().client
    if meanwhile == "password":
        clinician.reset_password()
    clinician.is_active = meanwhile != "disabled"
    clinician.save()
    assert browser.post("/login/code/", code_of(device.bin_key)).url == "/login/"
    assert not is_logged_in(browser)


def test_a_lost_authenticator_is_removed_by_another_admin_or_a_command(log_in, device, pages_as, admin):
    own = TOTPDevice.objects.create(user=admin)
    pages_as(admin).post(f"/people/{device.user.id}/two-step/off/")
    assert log_in().url == "/account/"
    pages_as(admin).post(f"/people/{admin.id}/two-step/off/")
    assert TOTPDevice.objects.get() == own
    call_command("removetotp", "admin")
    assert not TOTPDevice.objects.exists()
