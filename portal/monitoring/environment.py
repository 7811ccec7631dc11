import os
from ipaddress import IPv4Network, IPv6Network, ip_network

from federation.errors import ConferraError

SHORTEST_TOKEN = 32


def trusted_proxies(default: str) -> list[IPv4Network | IPv6Network]:
    written = os.environ.get("FORWARDED_ALLOW_IPS", default)
    try:
        networks = [ip_network(each) for each in written.replace(",", " ").split()]
    except ValueError as error:
        raise ConferraError(
            f"FORWARDED_ALLOW_IPS must list the proxies' addresses or networks, such as 10.0.0.5: {error}."
        ) from error
    if any(network.prefixlen == 0 for network in networks):
        raise ConferraError("FORWARDED_ALLOW_IPS must name the proxies alone, or anyone could pose as one.")
    return networks


def metrics_token() -> str:
    token = os.environ.get("CONFERRA_METRICS_TOKEN", "").strip()
    if token and len(token) < SHORTEST_TOKEN:
        raise ConferraError(
            f"CONFERRA_METRICS_TOKEN needs {SHORTEST_TOKEN} characters: try `openssl rand -hex 32`."
        )
    return token
