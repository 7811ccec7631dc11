"""When the portal last could not serve. It is kept in memory, since a full disk cannot record itself."""

import logging
import math
import time

from federation.home import is_disk_full

logger = logging.getLogger(__name__)

DISK_FULL = "The portal's disk is full. Work goes on when there is room."
#: Longer than nodes and workers wait between tries.
_FULL_FOR_SECONDS = 5


class Outages:
    def __init__(self) -> None:
        self._started = self._full = -math.inf

    def note_start(self) -> None:
        self._started = time.monotonic()

    def note_if_disk_full(self, error: BaseException) -> bool:
        if not is_disk_full(error):
            return False
        if not self.disk_is_full:
            logger.error(DISK_FULL)
        self._full = time.monotonic()
        return True

    @property
    def disk_is_full(self) -> bool:
        return time.monotonic() - self._full < _FULL_FOR_SECONDS

    @property
    def seconds_since_last(self) -> float:
        return time.monotonic() - max(self._started, self._full)


outages = Outages()
