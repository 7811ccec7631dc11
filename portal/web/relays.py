"""Nudges for a group that many pages watch, heard once in each process and passed on at a bearable pace."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from channels.layers import get_channel_layer

#: Every page that is told fetches itself again, so this bounds the requests that one group causes.
PAGES_A_SECOND = 50

_relays: dict[str, "_Relay"] = {}


class Page(Protocol):
    async def tell(self) -> None: ...


class _Relay:
    """All the nudges that arrive during one pass over the pages are answered by a single further pass."""

    def __init__(self, group: str) -> None:
        self.group, self.pages = group, set[Page]()
        self._layer, self._changed = get_channel_layer(), asyncio.Event()
        self._channel = asyncio.create_task(self._layer.new_channel())
        self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._pass_on())]

    async def subscribe(self) -> None:
        """For every new page, since membership of a group lapses after a day and no login lasts that long."""
        await self._layer.group_add(self.group, await self._channel)

    async def end(self) -> None:
        del _relays[self.group]
        for task in self._tasks:
            task.cancel()
        await self._layer.group_discard(self.group, await self._channel)

    async def _listen(self) -> None:
        while await self._layer.receive(await self._channel):
            self._changed.set()

    async def _pass_on(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            for page in list(self.pages):
                # A page may have gone by its turn, which must not cost the others theirs.
                pause = asyncio.sleep(1 / PAGES_A_SECOND)
                await asyncio.gather(page.tell(), pause, return_exceptions=True)


@asynccontextmanager
async def relayed(group: str, page: Page) -> AsyncIterator[None]:
    relay = _relays.get(group) or _relays.setdefault(group, _Relay(group))
    relay.pages.add(page)
    try:
        await relay.subscribe()
        yield
    finally:
        relay.pages.remove(page)
        if not relay.pages:
            await relay.end()
