from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.contrib.sessions.models import Session
from django.utils import timezone

from portal.web import sockets
from tests.portal.access.sockets import connected, cookie_of
from tests.portal.nodes import ProtocolNode


@pytest.fixture
def wait(monkeypatch):
    def move_the_clock(minutes):
        later = timezone.now() + timedelta(minutes=minutes)
        monkeypatch.setattr(timezone, "now", lambda: later)

    return move_the_clock


@pytest.mark.parametrize("path", ["/cases/", "/api/v1/cases/", "/session/"])
def test_polling_does_not_keep_a_login_alive(pages_as, clinician, wait, path):
    browser, answers = pages_as(clinician), []
    for _ in range(3):
        wait(minutes=11)
        answers.append(browser.get(path, headers={"X-Background": "1"}).status_code < 300)
    assert answers == [True, True, False]


def test_activity_keeps_a_login_alive_for_twelve_hours_at_most(pages_as, clinician, wait):
    browser, answers = pages_as(clinician), []
    for _ in range(25):
        wait(minutes=29)
        answers.append(browser.get("/session/").status_code)
    assert answers == [204] * 24 + [401]


@async_to_sync
async def closes_after(action, path, headers):
    async with connected(path, headers) as socket:
        assert await socket.receive_nothing(0.2)
        await sync_to_async(action)()
        return (await socket.receive_output(3))["type"] == "websocket.close"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("event", ["logout", "disabling", "new password", "expiry"])
def test_a_socket_closes_with_its_login(pages_as, clinician, admin, monkeypatch, event):
    browser = pages_as(clinician)
    actions = {
        "logout": lambda: browser.post("/logout/"),
        "disabling": lambda: pages_as(admin).post(f"/people/{clinician.id}/active/", {"active": "no"}),
        "new password": clinician.reset_password,
        "expiry": lambda: Session.objects.update(expire_date=timezone.now()),
    }
    if event == "expiry":
        monkeypatch.setattr(sockets, "RECHECK_SECONDS", 0.05)
    assert closes_after(actions[event], "/cases/socket", cookie_of(browser))


@pytest.mark.django_db(transaction=True)
def test_a_nodes_socket_closes_when_it_is_revoked(pages_as, operator, hospital):
    headers = {"Authorization": f"Bearer {ProtocolNode().join(hospital).credential}"}
    browser = pages_as(operator)
    assert closes_after(lambda: browser.post(f"/hospitals/{hospital.id}/revoke/"), "/node/socket", headers)
