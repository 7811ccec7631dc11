"""What many nodes and open pages cost the portal, in queries and renderings."""

import asyncio
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.test import Client

from federation.protocol import Heartbeat
from portal.hospitals import nodes, pulses
from portal.hospitals.models import Hospital, Node
from portal.web import sockets
from portal.web.nudges import nudge
from portal.web.renderings import SharedRendering
from tests.portal.access.sockets import connected, cookie_of
from tests.portal.nodes import ProtocolNode

TASKS = ("xray-pneumonia",)


def spy_on(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


@pytest.mark.django_db(transaction=True)
def test_a_burst_of_nudges_reaches_every_dashboard_a_few_times_and_checks_no_login(
    pages_as, admin, monkeypatch
):
    cookie = cookie_of(pages_as(admin))

    @async_to_sync
    async def burst():
        async with AsyncExitStack() as stack:
            pages = [
                await stack.enter_async_context(connected("/dashboard/socket", cookie)) for _ in range(5)
            ]
            checks = spy_on(monkeypatch, sockets, "user_of_session")
            await sync_to_async(lambda: [nudge(nodes.DASHBOARDS) for _ in range(200)])()
            for page in pages:
                assert (await page.receive_output(5))["text"] == "changed"
            await asyncio.sleep(0.3)
            return [page.output_queue.qsize() for page in pages], checks

    further, checks = burst()
    assert max(further) < 10 and checks == []


@pytest.mark.django_db(transaction=True)
def test_progress_on_a_socket_is_written_together_and_a_hang_up_is_not_undone(hospital, monkeypatch):
    headers = {"Authorization": f"Bearer {ProtocolNode().join(hospital).credential}"}
    monkeypatch.setattr(pulses, "GATHER_SECONDS", 0.1)
    alone = spy_on(monkeypatch, nodes, "record_heartbeat")

    @async_to_sync
    async def train():
        async with connected("/node/socket", headers) as socket:
            for percent in range(31):
                beat = Heartbeat(tasks=TASKS, activity="Training", percent=percent).model_dump_json()
                await socket.send_input({"type": "websocket.receive", "text": beat})
            async with asyncio.timeout(10):
                while not await Node.objects.filter(percent=30).aexists():
                    await asyncio.sleep(0.02)
            await socket.send_input({"type": "websocket.receive", "text": beat})
        await asyncio.sleep(0.2)

    train()
    assert len(alone) == 1 and not Node.objects.get().is_online


def test_heartbeats_without_news_wake_no_page(hospital, monkeypatch, django_assert_num_queries):
    node = ProtocolNode().join(hospital).hospital.node
    nudges = spy_on(monkeypatch, nodes, "nudge")
    with django_assert_num_queries(1):
        nodes.record_heartbeat(node, Heartbeat(tasks=TASKS))
    nodes.record_pulses({node.id: Heartbeat(tasks=TASKS)})
    assert nudges == []
    nodes.record_heartbeat(node, Heartbeat(tasks=TASKS, refused_runs=(1,)))
    nodes.record_pulses({node.id: Heartbeat(tasks=TASKS, percent=5)})
    assert len(nudges) == 2


def test_callers_share_renderings_but_never_get_one_from_before_they_asked():
    rendering, made, together = SharedRendering(), [], threading.Barrier(20)

    def make():
        made.append(began := time.monotonic())
        time.sleep(0.1)
        return repr(began)

    def ask(_):
        together.wait()
        return time.monotonic() <= float(rendering.get(make))

    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(ask, range(20)))
    assert len(made) < 10


def test_a_refetched_page_is_the_live_part_with_the_callers_own_token(admin, hospital, api_as):
    ProtocolNode().join(hospital)
    run = api_as(admin).post("/api/v1/runs/", {"task": TASKS[0]}, format="json").json()["id"]
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(admin)
    part = browser.get("/dashboard/", headers={"X-Background": "1"}).text
    assert 'id="live"' in part and Hospital.objects.get().name in part and "Log out" not in part
    form = {"csrfmiddlewaretoken": re.search('csrfmiddlewaretoken" value="(.*?)"', part)[1]}
    assert browser.post(f"/runs/{run}/withdraw/", form | {"hospital": hospital.id}).status_code == 302
    assert not hospital.runs.exists()
