"""Telling sockets that something changed, whichever process holds them."""

import asyncio

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction


class Nudger:
    """Lets any thread reach the channel layer, which lives on the server's event loop."""

    loop: asyncio.AbstractEventLoop | None = None

    def __call__(self, group: str) -> None:
        """Tell a group's sockets, once the current transaction has committed."""
        transaction.on_commit(lambda: self._send(group))

    def attach(self) -> None:
        """Called on the server's event loop."""
        self.loop = asyncio.get_running_loop()
        if settings.CLUSTER:
            from portal.cluster import relay

            self._listening = self.loop.create_task(relay.listen(self._tell_own_sockets))

    def _send(self, group: str) -> None:
        self._tell_own_sockets(group)
        if settings.CLUSTER:
            from portal.cluster import relay

            relay.courier.send(group)

    def _tell_own_sockets(self, group: str) -> None:
        if self.loop is not None and self.loop.is_running():
            asyncio.run_coroutine_threadsafe(
                get_channel_layer().group_send(group, {"type": "changed"}), self.loop
            )


nudge = Nudger()
