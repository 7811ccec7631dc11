"""A socket only says that something changed. The page then reads the truth over HTTP."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Any

from channels.db import database_sync_to_async
from channels.exceptions import ChannelFull
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

from portal.accounts.models import User
from portal.accounts.secrets import fingerprint
from portal.accounts.sessions import user_of_session
from portal.web.relays import relayed

#: A login that expires sends no signal, so each socket looks this often.
RECHECK_SECONDS = 15


def session_group(session_key: str) -> str:
    return f"session.{fingerprint(session_key)}"


def user_group(user: User) -> str:
    return f"user.{user.id}"


class PageConsumer(AsyncWebsocketConsumer):
    """Channels checks a login only on connecting. This closes the socket when the login ends."""

    #: Who may listen depends on the login alone, so the group's nudges need no check and come by a relay.
    is_relayed = True
    _timer: asyncio.Task[None] | None = None
    _is_open = False

    def group_for(self, user: User) -> str | None:
        """The group that this user may listen to here, if any."""
        raise NotImplementedError

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            async with AsyncExitStack() as self._subscriptions:
                await super().__call__(scope, receive, send)
        finally:
            if self._timer:
                self._timer.cancel()

    async def connect(self) -> None:
        self.groups = await self._permitted_groups()
        if not self.groups:
            await self.close()
            return
        watched, *of_login = self.groups
        for group in of_login if self.is_relayed else self.groups:
            await self.channel_layer.group_add(group, self.channel_name)
        if self.is_relayed:
            await self._subscriptions.enter_async_context(relayed(watched, self))
        await self.accept()
        self._is_open = True
        self._timer = asyncio.create_task(self._ask_for_rechecks())

    async def changed(self, event: dict[str, Any]) -> None:
        await self._check_login()
        await self.tell()

    async def tell(self) -> None:
        if self._is_open:
            await self.send("changed")

    async def recheck(self, event: dict[str, Any]) -> None:
        await self._check_login()

    async def _ask_for_rechecks(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            # A full channel holds nudges, each of which rechecks too.
            with suppress(ChannelFull):
                await self.channel_layer.send(self.channel_name, {"type": "recheck"})

    async def _check_login(self) -> None:
        if self._is_open and await self._permitted_groups() != self.groups:
            self._is_open = False
            await self.close()

    @database_sync_to_async
    def _permitted_groups(self) -> list[str]:
        key = self.scope["cookies"].get(settings.SESSION_COOKIE_NAME, "")
        if (user := user_of_session(key)) and (group := self.group_for(user)):
            return [group, session_group(key), user_group(user)]
        return []
