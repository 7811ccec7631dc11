import time
from typing import Any

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from pydantic import ValidationError

from federation.protocol import Heartbeat
from portal.hospitals import nodes
from portal.hospitals.models import Node
from portal.hospitals.pulses import pulses

#: However little changes, a heartbeat is written by itself this often, which finds out a revoked node.
RENEW_SECONDS = 300


class NodeConsumer(AsyncWebsocketConsumer):
    """Heartbeats come in; "ask for work" goes out."""

    node: Node | None = None
    _standing: dict[str, Any] | None = None
    _renewed = 0.0

    async def connect(self) -> None:
        authorization = dict(self.scope["headers"]).get(b"authorization", b"").decode("latin-1")
        self.node = await database_sync_to_async(nodes.node_of)(authorization)
        if self.node is None:
            await self.close()
            return
        self.groups = [self.node.hospital.group]
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        await self.accept()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            heartbeat = Heartbeat.model_validate_json(text_data or "")
        except ValidationError:
            await self.close()
            return
        assert self.node is not None
        standing = heartbeat.model_dump(exclude={"activity", "percent"})
        if standing == self._standing and time.monotonic() - self._renewed < RENEW_SECONDS:
            pulses.note(self.node.id, heartbeat)
            return
        self._standing, self._renewed = standing, time.monotonic()
        pulses.forget(self.node.id)
        if await database_sync_to_async(nodes.record_heartbeat)(self.node, heartbeat):
            # Membership of a group lapses after a day.
            await self.channel_layer.group_add(self.groups[0], self.channel_name)
        else:
            await self.close()

    async def changed(self, event: dict[str, Any]) -> None:
        if self.node and await Node.objects.filter(id=self.node.id).aexists():
            await self.send("changed")
        else:
            await self.close()

    async def disconnect(self, code: int) -> None:
        if self.node:
            pulses.forget(self.node.id)
            await database_sync_to_async(nodes.record_hang_up)(self.node)
