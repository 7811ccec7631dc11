"""Carries nudges between processes. Sockets stay on their process's own layer, so they outlive Redis."""

import asyncio
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress

from channels.layers import channel_layers, get_channel_layer

from portal.cluster.hints import RETRY_SECONDS, UNREACHABLE, Courier

LAYER = "cluster"
_WEB_PROCESSES = "web"
#: Well within the layer's `group_expiry`, which drops a process that has died.
_RENEW_SECONDS = 5

_this_process = uuid.uuid4().hex
_runner = asyncio.Runner()
_sending_layer = channel_layers.make_backend(LAYER)


def _publish(groups: list[str]) -> None:
    message = {"type": "nudges", "groups": groups, "sender": _this_process}
    _runner.run(_sending_layer.group_send(_WEB_PROCESSES, message))


courier = Courier(_publish)


async def listen(tell: Callable[[str], None]) -> None:
    """Calls `tell` with each group that another process nudges, until it is cancelled."""

    def tell_all(groups: Iterable[str]) -> None:
        for group in list(groups):
            tell(group)

    async def receive() -> None:
        while True:
            if (message := await layer.receive(channel))["sender"] != _this_process:
                tell_all(message["groups"])

    while True:
        layer = channel_layers.make_backend(LAYER)
        with suppress(*UNREACHABLE):
            await layer.group_add(_WEB_PROCESSES, channel := await layer.new_channel())
            # Anything may have changed while this process was not listening.
            tell_all(get_channel_layer().groups)
            receiving = asyncio.create_task(receive())
            try:
                while not (await asyncio.wait([receiving], timeout=_RENEW_SECONDS))[0]:
                    await layer.group_add(_WEB_PROCESSES, channel)
                await receiving
            finally:
                receiving.cancel()
        with suppress(*UNREACHABLE):
            await layer.close_pools()
        await asyncio.sleep(RETRY_SECONDS)
