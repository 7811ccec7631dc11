import os

from federation.errors import ConferraError


def whole_number(name: str, *, default: int, least: int, most: int) -> int:
    """A setting from the environment. A mistyped one stops the portal; it never becomes the default."""
    written = os.environ.get(name, str(default)).strip()
    if not (written.isdecimal() and least <= int(written) <= most):
        raise ConferraError(f"{name} must be a whole number from {least} to {most}, not {written!r}.")
    return int(written)
