import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from federation.addresses import checked_address
from federation.errors import ConferraError


def whole_number(name: str, *, default: int, least: int, most: int) -> int:
    """A setting from the environment. A mistyped one stops the portal; it never becomes the default."""
    written = os.environ.get(name, str(default)).strip()
    if not (written.isdecimal() and least <= int(written) <= most):
        raise ConferraError(f"{name} must be a whole number from {least} to {most}, not {written!r}.")
    return int(written)


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)


def oidc_provider() -> Provider | None:
    names = [f"CONFERRA_OIDC_{name}" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")]
    values = [os.environ.get(name, "").strip() for name in names]
    if not any(values):
        return None
    if not all(values):
        raise ConferraError(f"Single sign-on also needs {names[values.index('')]}.")
    provider = Provider(*values)
    checked_address(provider.issuer)
    return provider


@dataclass(frozen=True, repr=False)
class Cluster:
    database_url: str
    redis_url: str
    secret_key: str
    #: The most that one process opens to the database.
    connections: int

    @property
    def redis_timeouts(self) -> dict[str, Any]:
        return {"socket_connect_timeout": 2, "socket_timeout": 2}


def cluster() -> Cluster | None:
    """None on one machine. No message repeats a URL, since it holds a password."""
    database = _service_url("DATABASE_URL", "postgresql", "postgres")
    redis = _service_url("REDIS_URL", "redis", "rediss")
    if not (database or redis):
        return None
    if not (database and redis):
        raise ConferraError(
            f"{'REDIS_URL' if database else 'DATABASE_URL'} is not set. Many machines need both "
            "DATABASE_URL and REDIS_URL; one machine needs neither."
        )
    if not re.fullmatch(r"/?\d*", urlsplit(redis).path):
        raise ConferraError("REDIS_URL must end in a database's number, as in redis://host:6379/0.")
    if len(key := os.environ.get("CONFERRA_SECRET_KEY", "").strip()) < 50:
        raise ConferraError(
            "Set CONFERRA_SECRET_KEY to at least 50 random characters, the same for every process. "
            "`openssl rand -hex 32` makes one."
        )
    if not all(map(find_spec, ("celery", "channels_redis", "dj_database_url", "psycopg", "psycopg_pool"))):
        raise ConferraError('DATABASE_URL and REDIS_URL need more packages. Run: pip install ".[cluster]"')
    connections = whole_number("CONFERRA_DATABASE_CONNECTIONS", default=20, least=10, most=1000)
    return Cluster(database, redis, key, connections)


def _service_url(name: str, *schemes: str) -> str:
    if not (url := os.environ.get(name, "").strip()):
        return ""
    with suppress(ValueError):
        if (
            (parts := urlsplit(url)).scheme in schemes
            and url.startswith(f"{parts.scheme}://")
            and parts.port != 0
        ):
            return url
    raise ConferraError(
        f"{name} must look like {schemes[0]}://user:password@host:port/database. Percent-encode the password."
    )
