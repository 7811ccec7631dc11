"""An update through the ASGI application, piece by piece as a server hands it on."""

import asyncio

import pytest
from asgiref.sync import async_to_sync

from federation import protocol
from federation.messages import digest_of, encode
from portal.asgi import application
from portal.runs.models import Run
from portal.web import handler

pytestmark = pytest.mark.django_db(transaction=True)


@async_to_sync
async def put(node, assignment, data, sent):
    """The sender falls silent after `sent` bytes."""
    headers = {
        "host": "localhost",
        "authorization": f"Bearer {node.credential}",
        "content-length": str(len(data)),
        protocol.VERSION_HEADER.lower(): protocol.VERSION,
        protocol.DIGEST_HEADER.lower(): digest_of(data),
    }
    scope = {
        "type": "http",
        "scheme": "http",
        "method": "PUT",
        "path": f"/node/assignments/{assignment}/update",
        "client": ("127.0.0.1", 1),
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }
    pieces, answer = asyncio.Queue(), asyncio.Queue()
    for start in range(0, sent, 100):
        more = start + 100 < len(data)
        pieces.put_nowait({"type": "http.request", "body": data[start : start + 100], "more_body": more})
    await application(scope, pieces.get, answer.put)
    return answer.get_nowait()["status"]


def test_an_upload_that_falls_silent_leaves_nothing_and_can_be_repeated(start, nodes, monkeypatch):
    monkeypatch.setattr(handler, "SILENCE_SECONDS", 0.05)
    monkeypatch.setattr(handler, "_GATHERED_BYTES", 250)
    start()
    assignment, data = nodes[0].work.assignment, encode(nodes[0].compute().tensors)
    before = set(Run.objects.get().folder.rglob("*"))
    assert put(nodes[0], assignment, data, len(data) // 2) == 422
    assert set(Run.objects.get().folder.rglob("*")) == before
    assert put(nodes[0], assignment, data, len(data)) == 200
    assert Run.objects.get().bytes_received == len(data)
