"""The rule for a hub's address: HTTPS, or plain HTTP that never leaves the machine."""

import ipaddress
from urllib.parse import urlsplit

from federation.errors import ConferraError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_address(written: str) -> str:
    """The scheme, host and port of an address that is safe to send credentials to."""
    try:
        parts = urlsplit(written.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https"):
        raise ConferraError(f"{written!r} is not an address such as https://conferra.example.org.")
    if parts.scheme == "http" and not is_loopback(host):
        raise ConferraError(f"Plain HTTP is refused except on this machine. Use https://{parts.netloc}.")
    return f"{parts.scheme}://{parts.netloc}"
