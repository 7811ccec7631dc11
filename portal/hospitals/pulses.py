"""Heartbeats that only say "still here" or how far the work is, written together in one transaction."""

import asyncio
import logging

from channels.db import database_sync_to_async

from federation.protocol import Heartbeat
from portal.hospitals import nodes
from portal.outages import outages

logger = logging.getLogger(__name__)

GATHER_SECONDS = 0.5


class Pulses:
    def __init__(self) -> None:
        self._heard: dict[int, Heartbeat] = {}
        self._writing: asyncio.Task[None] | None = None

    def note(self, node_id: int, heartbeat: Heartbeat) -> None:
        self._heard[node_id] = heartbeat
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write())

    def forget(self, node_id: int) -> None:
        """Before anything newer is written of the node."""
        self._heard.pop(node_id, None)

    async def _write(self) -> None:
        while self._heard:
            await asyncio.sleep(GATHER_SECONDS)
            try:
                await self._write_heard()
            except Exception as error:
                if outages.note_if_disk_full(error) or outages.note_if_service_is_away(error):
                    continue
                logger.exception("Heartbeats could not be stored. The next ones will replace them.")

    @database_sync_to_async
    def _write_heard(self) -> None:
        # Taken on the thread that all sockets write on, so that nothing newer can be written in between.
        nodes.record_pulses(
            {node_id: pulse for node_id in list(self._heard) if (pulse := self._heard.pop(node_id, None))}
        )


pulses = Pulses()
