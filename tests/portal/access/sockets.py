"""Sockets straight into the ASGI application."""

import asyncio
from contextlib import asynccontextmanager

from asgiref.testing import ApplicationCommunicator

from portal.asgi import application
from portal.web.nudges import nudge


def cookie_of(browser):
    return {"Cookie": f"sessionid={browser.cookies['sessionid'].value}"}


@asynccontextmanager
async def connected(path, headers):
    """Gives the socket if it was accepted, and otherwise None."""
    headers = {"Origin": "http://localhost"} | headers
    scope = {
        "type": "websocket",
        "scheme": "ws",
        "client": ("127.0.0.1", 1),
        "path": path,
        "headers": [(name.lower().encode(), value.encode()) for name, value in headers.items()],
    }
    socket, nudge.loop = ApplicationCommunicator(application, scope), asyncio.get_running_loop()
    await socket.send_input({"type": "websocket.connect"})
    answer = await socket.receive_output(10)
    try:
        yield socket if answer["type"] == "websocket.accept" else None
    finally:
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await socket.wait(10)
        nudge.loop = None
