"""The console's one password, and the one-time link that sets it."""

import hashlib
import secrets
import time
import unicodedata
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel
from werkzeug.security import check_password_hash, generate_password_hash

from federation.errors import ConferraError
from federation.home import home, write_whole
from federation.node.console.address import Address
from federation.stored import read_stored

SHORTEST, LONGEST = 12, 1000
LINK_HOURS = 24


def _file() -> Path:
    return home("console") / "password.json"


def _changing() -> FileLock:
    return FileLock(home("console") / "password.lock")


class Password(BaseModel):
    format: Literal[1] = 1
    #: Salted scrypt. Empty while a link waits to be used.
    hashed: str = ""
    link_digest: str = ""
    link_expires: float = 0

    @classmethod
    def load(cls) -> "Password":
        return read_stored(cls, _file(), "`conferra-node console-password` replaces it.") or cls()

    def save(self) -> None:
        write_whole(_file(), self.model_dump_json(indent=1).encode())

    def is_right(self, typed: str) -> bool:
        return bool(self.hashed) and check_password_hash(self.hashed, _normal(typed))

    def awaits(self, token: str) -> bool:
        return time.time() < self.link_expires and secrets.compare_digest(self.link_digest, _digest(token))


def remember_url(url: str) -> None:
    """For the links of `console-password`, which runs as another process."""
    write_whole(home("console") / "url", url.encode())


def new_link() -> str:
    """Ends the old password, every login and any earlier link."""
    token = secrets.token_urlsafe(32)
    with _changing():
        Password(link_digest=_digest(token), link_expires=time.time() + LINK_HOURS * 3600).save()
    last_url = home("console") / "url"
    return f"{last_url.read_text() if last_url.exists() else Address().url}/password/?token={token}"


def set_password(token: str, typed: str, repeated: str) -> Password:
    with _changing():
        if not Password.load().awaits(token):
            raise ConferraError("This link has been used or has expired.")
        if not SHORTEST <= len(typed) <= LONGEST:
            raise ConferraError(f"A password has {SHORTEST} to {LONGEST:,} characters.")
        if typed != repeated:
            raise ConferraError("The two passwords differ.")
        password = Password(hashed=generate_password_hash(_normal(typed)))
        password.save()
    return password


def _normal(typed: str) -> str:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", typed)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
