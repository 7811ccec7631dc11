"""Takes a request's sender from a trusted TLS proxy, for the guard, the rate limits and the audit log."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from asgiref.typing import ASGI3Application
from django.conf import settings

from federation.addresses import is_loopback
from federation.errors import ConferraError
from portal.web.handler import refusal, refuse

_ADDRESS, _SCHEME = b"x-forwarded-for", b"x-forwarded-proto"


class BehindProxy:
    def __init__(self, application: ASGI3Application) -> None:
        self.application = application

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            scope = as_sent(scope)
        except ConferraError as error:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await refuse(send, refusal(403, str(error)))
        else:
            await self.application(scope, receive, send)


def as_sent(scope: Any) -> Any:
    """The request as it reached the proxy. What came through one never counts as plain HTTP from here."""
    # The proxy writes the last value. Any before it are the sender's own claims.
    last = {
        name: value.rpartition(b",")[2].strip().decode("latin-1")
        for name, value in scope["headers"]
        if name in (_ADDRESS, _SCHEME)
    }
    if not last:
        return scope
    peer = scope["client"][0]
    if not any(_parsed(peer) in network for network in settings.TRUSTED_PROXIES):
        if is_loopback(peer) and scope["scheme"] in ("http", "ws"):
            raise ConferraError("This proxy is not trusted. See CONFERRA_URL and FORWARDED_ALLOW_IPS.")
        return scope
    if last.get(_SCHEME) not in ("https", "wss"):
        raise ConferraError("Use HTTPS. The proxy must say that you did, with X-Forwarded-Proto.")
    sender = _parsed(last.get(_ADDRESS, ""))
    return scope | {"client": (str(sender), 0), "scheme": "https" if scope["type"] == "http" else "wss"}


def _parsed(address: str) -> IPv4Address | IPv6Address:
    # Some load balancers add the port.
    for written in (address, address.rpartition(":")[0].strip("[]")):
        with suppress(ValueError):
            parsed = ip_address(written)
            return getattr(parsed, "ipv4_mapped", None) or parsed
    raise ConferraError("The proxy must put your address last in X-Forwarded-For.")
