"""Stand-ins for identifiers. One key always gives the same ones; without it they tell nothing."""

import hmac
import uuid
from dataclasses import dataclass, field

from federation.data.patients import patient_key


@dataclass(frozen=True)
class Pseudonyms:
    """Each is empty for an empty identifier, so that images without one are not taken to share it."""

    key: bytes = field(repr=False)

    def patient(self, written: str) -> str:
        name = patient_key(written)
        return name and self._digest(name)[:8].hex()

    def accession(self, written: str) -> str:
        # A patient key has no colon, so an equal number in the two roles gives unrelated pseudonyms.
        number = patient_key(written)
        return number and self._digest(f"accession:{number}")[:8].hex()

    def uid(self, original: str) -> str:
        """A UID under the root for UUIDs (PS3.5 B.2)."""
        name = original.strip(" \0")
        return name and f"2.25.{uuid.UUID(bytes=self._digest(f'uid:{name}')[:16], version=4).int}"

    def _digest(self, name: str) -> bytes:
        return hmac.digest(self.key, name.encode(errors="replace"), "sha256")
