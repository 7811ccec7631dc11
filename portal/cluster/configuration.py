"""The settings that differ from one machine's."""

from typing import Any

import dj_database_url

from federation.errors import ConferraError
from portal.environment import Cluster

# The server ends the session of a machine that has vanished, and so frees its locks, within half a minute.
_SESSION = {
    "tcp_keepalives_idle": 10,
    "tcp_keepalives_interval": 5,
    "tcp_keepalives_count": 3,
    "tcp_user_timeout": "25s",
    "idle_in_transaction_session_timeout": "5min",
    "lock_timeout": "30s",
}


def database(cluster: Cluster) -> dict[str, Any]:
    try:
        parsed = dj_database_url.parse(cluster.database_url)
    except ValueError:
        raise ConferraError("DATABASE_URL cannot be read. Percent-encode its password.") from None
    if not parsed["NAME"]:
        raise ConferraError("DATABASE_URL must end in a database's name, as in postgresql://host/conferra.")
    given = parsed.get("OPTIONS", {})
    session = [*(f"-c {name}={value}" for name, value in _SESSION.items()), given.get("options", "")]
    options = {"connect_timeout": 5, "tcp_user_timeout": 25_000, "keepalives_idle": 10, **given}
    options["options"] = " ".join(session)
    # After a long outage, the pool's pauses between tries would otherwise have grown to minutes.
    options["pool"] = {"min_size": 1, "max_size": cluster.connections, "reconnect_timeout": 4}
    return {**parsed, "ENGINE": "portal.cluster.postgres", "OPTIONS": options}


def channel_layer(cluster: Cluster) -> dict[str, Any]:
    # Longer than the five seconds for which the layer blocks on a read.
    host = {"address": cluster.redis_url, "socket_connect_timeout": 2, "socket_timeout": 10}
    return {
        "BACKEND": "channels_redis.core.RedisChannelLayer",
        "CONFIG": {
            "hosts": [host],
            "prefix": "conferra",
            "serializer_format": "json",
            "capacity": 5000,
            "group_expiry": 30,
        },
    }
