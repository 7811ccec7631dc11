"""What the running processes tell each other every second, in keys that lapse when they stop."""

import logging
import threading
import time
from typing import Any

from django.conf import settings
from django.db import Error, connection

from federation.errors import ConferraError
from portal.accounts.secrets import fingerprint
from portal.cluster.hints import UNREACHABLE, client
from portal.outages import LASTS_SECONDS, outages

logger = logging.getLogger(__name__)

#: Since when, on Redis's clock, some web process has served without a break.
_SERVING = "conferra:serving-since"
#: Lapses `LASTS_SECONDS` after a process last met a full disk.
_FULL = "conferra:disk-full"
_WORKING = "conferra:working"


def join(*, serves: bool) -> None:
    try:
        _check_agreement()
    except UNREACHABLE as error:
        raise ConferraError(f"Redis at REDIS_URL does not answer: {error}") from error
    # Until it has heard otherwise, a process assumes that the portal has just been down.
    outages.note_start()
    threading.Thread(target=_keep_in_touch, args=[serves], name="presence", daemon=True).start()


def has_worker() -> bool:
    return bool(client().exists(_WORKING))


def _must_agree() -> dict[str, str]:
    return {"CONFERRA_SECRET_KEY": fingerprint(settings.SECRET_KEY)}


def _check_agreement() -> None:
    for name, own in _must_agree().items():
        client().set(f"conferra:{name}", own, ex=LASTS_SECONDS, nx=True)
        if client().get(f"conferra:{name}") not in (None, own.encode()):
            raise ConferraError(
                f"The portal's running processes have another {name}. All must share one. To change it, "
                f"stop them all and wait {LASTS_SECONDS} seconds."
            )


def _keep_in_touch(serves: bool) -> None:
    # A worker's start is no break for the nodes.
    known, was_reachable = None if serves else outages.interrupted, True
    while True:
        if serves:
            _try_database()
        try:
            known, was_reachable = _exchange(serves, known), True
        except UNREACHABLE:
            if was_reachable:
                logger.error("Redis does not answer. Work goes on more slowly, and no deadline passes.")
            outages.interrupted, was_reachable = time.monotonic(), False
        time.sleep(1)


def _try_database() -> None:
    try:
        connection.ensure_connection()
    except Error as error:
        outages.note_if_service_is_away(error)
    finally:
        connection.close()


def _exchange(serves: bool, known: float | None) -> float:
    """`known` is the last interruption that the others know of. Returns the new one."""
    redis: Any = client()
    own = outages.interrupted
    seconds, microseconds = redis.time()
    now, clock = time.monotonic(), seconds + microseconds / 1e6
    orders = redis.pipeline()
    for name, value in _must_agree().items():
        orders.set(f"conferra:{name}", value, ex=LASTS_SECONDS)
    if own != known:
        orders.delete(_SERVING)
        if (left := round(1000 * max(0, outages.full + LASTS_SECONDS - now))) > 0:
            orders.set(_FULL, 1, px=left)
    if serves:
        orders.set(_SERVING, clock, nx=True).expire(_SERVING, LASTS_SECONDS)
    else:
        orders.set(_WORKING, 1, ex=60)
    *_, since, full_for = orders.get(_SERVING).pttl(_FULL).execute()
    if full_for > 0:
        outages.full = max(outages.full, now + full_for / 1000 - LASTS_SECONDS)
    heard = now - (clock - float(since)) if since else now
    # Another thread may have noted one meanwhile, which then goes out next time.
    if outages.interrupted == own:
        outages.interrupted = heard
    return heard
