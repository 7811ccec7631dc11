"""Logging in and out in a real browser, under the content security policy."""

import re
import sqlite3
from base64 import b32decode
from contextlib import closing

import pytest
from django_otp.oath import totp
from playwright.sync_api import expect

from tests.oidc_provider import CLIENT_SECRET
from tests.portal.cases.uploads import drawn, xray_dicom

PHONE = {"width": 390, "height": 800}


@pytest.fixture
def log_in(portal, open_page):
    return lambda role, **options: open_page(portal.url, role, portal.passwords[role], **options)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def change_sessions(portal, assignment):
    with (
        closing(sqlite3.connect(portal.home / "portal" / "portal.sqlite3", timeout=30)) as database,
        database,
    ):
        database.execute(f"UPDATE django_session SET {assignment}")


def test_two_step_login(portal, log_in, assert_accessible):
    page = log_in("careful", viewport=PHONE)
    page.goto("/account/")
    assert_accessible(page)
    page.get_by_role("link", name="Turn on two-step login").click()
    assert_accessible(page)
    key = b32decode(page.locator("#totp-key").inner_text().replace(" ", ""))
    page.get_by_label("Code:").fill(f"{totp(key):06}")
    press(page, "Turn on")
    press(page, "Log out")
    page.get_by_label("Username").fill("careful")
    page.get_by_label("Password").fill(portal.passwords["careful"])
    press(page, "Log in")
    page.get_by_label("Code:").fill(f"{totp(key, drift=1):06}")
    assert_accessible(page)
    press(page, "Log in")
    expect(page.get_by_role("heading", name="Worklist")).to_be_visible()


def test_an_invitation_single_sign_on_and_the_audit_log(log_in, assert_accessible):
    page = log_in("admin", viewport=PHONE)
    page.goto("/people/")
    page.get_by_label("Username").fill("invited")
    page.get_by_label("Role").select_option("admin")
    press(page, "Invite")
    link = page.locator("#password-link").inner_text()
    press(page, "Log out")
    page.goto(link)
    assert_accessible(page)
    press(page, "Use single sign-on instead")
    press(page, "Log out")
    page.goto("/audit/?search=invited")
    assert_accessible(page)
    press(page, "Use single sign-on")
    expect(page.get_by_role("row").filter(has_text="logged in")).to_have_count(2)
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    assert "invited,127.0.0.1,changed" in download.value.path().read_text()


def test_an_open_case_renews_its_login_only_on_input_and_goes_when_that_ends(portal, log_in):
    case = portal.api("clinician").post("cases/", data={"task": "xray-pneumonia"}, files={"image": drawn()})
    page = log_in("clinician")
    page.clock.install()
    page.goto(f"/cases/{case.json()['id']}/")
    asked = []
    page.on("request", lambda request: asked.append(request))
    expect(page.locator("[value=gradcam][data-state=ready]")).to_be_visible(timeout=60_000)
    with page.expect_response("**/session/"):
        page.clock.run_for(20_000)
    renewing = [
        each.url for each in asked if "x-background" not in each.headers and "/static/" not in each.url
    ]
    assert asked and not renewing
    with page.expect_request("**/session/") as report:
        page.keyboard.press("Shift")
    assert "x-background" not in report.value.headers
    change_sessions(portal, "expire_date = '2000-01-01'")
    page.clock.run_for(5000)
    expect(page).to_have_url(re.compile("/login/"))


def test_the_policy_stops_injected_code(portal, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{portal.url}/login/")
        with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
            page.evaluate(
                """document.body.innerHTML = '<img src="/static/icon.svg" onload="window.ran = true">'"""
            )
        assert page.evaluate("window.ran") is None


def test_the_log_holds_no_patient_data_or_secret(portal, log_in):
    api, page = portal.api("clinician"), log_in("clinician")
    film = xray_dicom(PatientID="MRN-424242")
    for content in (film, film[:-99], film.replace(b"1.2.3.4", b"Roe.Jan")):
        fields = {"task": "xray-pneumonia", "reference": "Roe"}
        api.post("cases/", data=fields, files={"image": ("Roe Jane.dcm", content)})
    page.goto("/cases/?search=Roe")
    assert page.request.post("/password/MQ/secret-link/", form={"password": "Roe"}).status == 403
    assert api.get(f"{portal.url}/login/", headers={"Host": "Roe.example.org"}).status_code == 400
    log = portal.process.output
    assert "403 at /password/<uidb64>/<token>/" in log
    secrets = [*portal.tokens.values(), *portal.passwords.values(), CLIENT_SECRET, "secret-link"]
    secrets += [cookie["value"] for cookie in page.context.cookies()]
    assert not [text for text in ("Roe", "MRN-424242", *secrets) if text in log]
