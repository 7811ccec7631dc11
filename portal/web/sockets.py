"""A socket only says that something changed. The page then reads the truth over HTTP."""

import asyncio
from typing import Any

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.layers import get_channel_layer
from django.db import transaction

from portal.accounts.models import User


class Nudger:
    """Lets any thread reach the channel layer, which lives on the server's event loop."""

    loop: asyncio.AbstractEventLoop | None = None

    def __call__(self, group: str) -> None:
        """Tell a group's sockets, once the current transaction has committed."""
        transaction.on_commit(lambda: self._send(group))

    def _send(self, group: str) -> None:
        if self.loop is not None and self.loop.is_running():
            asyncio.run_coroutine_threadsafe(
                get_channel_layer().group_send(group, {"type": "changed"}), self.loop
            )


nudge = Nudger()


class PageConsumer(AsyncWebsocketConsumer):
    def group_for(self, user: User) -> str | None:
        """The group that this user may listen to here, if any."""
        raise NotImplementedError

    async def connect(self) -> None:
        if group := await self._permitted_group():
            self.groups = [group]
            await self.channel_layer.group_add(group, self.channel_name)
            await self.accept()
        else:
            await self.close()

    async def changed(self, event: dict[str, Any]) -> None:
        # Checked every time, because a socket outlives a logout.
        if await self._permitted_group():
            await self.send("changed")
        else:
            await self.close()

    async def _permitted_group(self) -> str | None:
        session = self.scope["session"]
        user = await get_user({"session": type(session._wrapped)(session.session_key)})
        return await database_sync_to_async(self.group_for)(user) if user.is_authenticated else None
