"""Counting requests and failed logins. The counts live in the serving process, or in Redis."""

import ipaddress

from django.conf import settings
from limits.storage import MemoryStorage, Storage
from limits.strategies import FixedWindowRateLimiter


def _storage() -> Storage:
    if not settings.CLUSTER:
        return MemoryStorage()
    from portal.cluster.counts import SharedCounts

    return SharedCounts()


limiter = FixedWindowRateLimiter(_storage())


def network_of(address: str) -> str:
    """What to count a stranger by. One IPv6 customer has a whole /64 to pick addresses from."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
