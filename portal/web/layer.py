"""The channel layer of one process."""

import time

from channels.layers import InMemoryChannelLayer

SWEEP_SECONDS = 1


class Layer(InMemoryChannelLayer):
    """Its parent walks every channel and group for each message, so nudging n nodes takes n² steps."""

    _swept = 0.0

    def _clean_expired(self) -> None:
        if time.monotonic() - self._swept > SWEEP_SECONDS:
            self._swept = time.monotonic()
            super()._clean_expired()
