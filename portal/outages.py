"""When the portal last could not serve. It is kept in memory, since a full disk cannot record itself."""

import logging
import math
import time

from django.conf import settings
from django.db import InterfaceError, OperationalError

from federation.home import is_disk_full
from portal.stores.base import StoreUnavailableError

logger = logging.getLogger(__name__)

DISK_FULL = "The portal's disk is full. Work goes on when there is room."
SERVICE_AWAY = "The portal's database or file store does not answer. Work goes on when it does."
#: Longer than nodes and workers wait between tries.
LASTS_SECONDS = 5


class Outages:
    """Several processes tell each other through `portal.cluster.presence`."""

    def __init__(self) -> None:
        self.interrupted = self.full = self._away = -math.inf

    def note_start(self) -> None:
        self.interrupted = time.monotonic()

    def note_if_disk_full(self, error: BaseException) -> bool:
        if not is_disk_full(error):
            return False
        if not self.disk_is_full:
            logger.error(DISK_FULL)
        self.interrupted = self.full = time.monotonic()
        return True

    def note_if_service_is_away(self, error: BaseException) -> bool:
        if not service_is_away(error):
            return False
        if time.monotonic() - self._away > LASTS_SECONDS:
            logger.error(SERVICE_AWAY)
        self.interrupted = self._away = time.monotonic()
        return True

    @property
    def disk_is_full(self) -> bool:
        return time.monotonic() - self.full < LASTS_SECONDS

    @property
    def seconds_since_last(self) -> float:
        return time.monotonic() - self.interrupted


def service_is_away(error: BaseException) -> bool:
    """A server that is down, restarting or overrun. The same work may succeed later."""
    if isinstance(error, OperationalError | InterfaceError):
        return bool(settings.CLUSTER) and not is_disk_full(error)
    return isinstance(error, StoreUnavailableError)


outages = Outages()
