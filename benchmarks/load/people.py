"""Admins who watch the dashboard, and clinicians who upload."""

import asyncio
import time
from contextlib import suppress

from benchmarks.load.portal import TASK
from benchmarks.load.timing import LoadError, Visitor
from portal.accounts.sessions import BACKGROUND_HEADER

#: As in static/socket.js and static/refresh.js.
POLL_SECONDS, LEAST_GAP_SECONDS = 5, 0.4
#: All clinicians upload at the same moment, this often.
UPLOAD_SECONDS = 10


async def watch_dashboard(browser: Visitor) -> None:
    news = asyncio.Event()

    async def refresh() -> None:
        while True:
            news.clear()
            page = await browser.call("dashboard", "GET", "/dashboard/", headers={BACKGROUND_HEADER: "1"})
            if b'id="online"' not in page.content:
                raise LoadError("A dashboard came without its figures.")
            await asyncio.sleep(LEAST_GAP_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), POLL_SECONDS)

    async with browser.socket("/dashboard/socket") as socket, asyncio.TaskGroup() as tasks:
        tasks.create_task(refresh())
        last = None
        async for _ in socket:
            news.set()
            if last:
                browser.notes.seconds["dashboard: between nudges"].append(time.monotonic() - last)
            last = time.monotonic()
        raise LoadError("The portal closed a dashboard's socket.")


async def upload(clinician: Visitor, image: bytes, ended: asyncio.Event) -> None:
    """An upload that has begun is finished, so that the cases can be counted."""
    began = time.monotonic()
    while not ended.is_set():
        answer = await clinician.call(
            "upload, to opinion", "POST", "/api/v1/cases/", data={"task": TASK}, files={"image": image}
        )
        if answer.json()["probabilities"] is None:
            raise LoadError(f"An upload got no opinion: {answer.json()['reason']}")
        clinician.notes.cases.append(answer.json()["id"])
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), (began - time.monotonic()) % UPLOAD_SECONDS)
