import os
from dataclasses import dataclass, field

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
