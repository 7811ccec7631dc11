"""The key under which a node names patients and pictures, in its ledger and in its archive alike."""

import hmac
import secrets

from federation.privacy.ledger import Entry, Ledger


class Salt(Entry):
    key: bytes


def salt_of(ledger: Ledger, default: bytes | None = None) -> bytes:
    """A ledger that has none yet takes `default`, or a new one."""
    salt = ledger.get(Salt)
    if salt is None:
        ledger.put(salt := Salt(key=default or secrets.token_bytes(32)))
    return salt.key


def salted(salt: bytes, name: str) -> str:
    return hmac.digest(salt, name.encode(errors="replace"), "sha256")[:8].hex()
