"""Each peer's keys are trusted on first sight, and from then on no others."""

from collections.abc import Iterable

from federation.errors import ConferraError
from federation.privacy.identity import Peer, PublicKeys
from federation.privacy.ledger import Entry, Ledger
from federation.protocol import Problem, RefusalError


class Pins(Entry):
    #: Hospital's name to the fingerprint of its signing key.
    fingerprints: dict[str, str] = {}

    @classmethod
    def of(cls, ledger: Ledger) -> "Pins":
        return ledger.get(cls) or cls()


class PinChecker:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._verified: set[PublicKeys] = set()

    def check(self, peers: Iterable[Peer]) -> None:
        pins = Pins.of(self._ledger)
        for peer in peers:
            pinned = pins.fingerprints.setdefault(peer.name, peer.keys.fingerprint)
            if pinned != peer.keys.fingerprint:
                raise RefusalError(
                    Problem.KEY_CHANGED,
                    f"The key of {peer.name!r} has changed. Ask its operator for the fingerprint that "
                    "`conferra-node status` shows there, then run: conferra-node trust HOSPITAL FINGERPRINT",
                )
            if peer.keys not in self._verified and not peer.keys.belong_together:
                raise RefusalError(Problem.UNSAFE, f"The keys of {peer.name!r} are not genuine.")
            self._verified.add(peer.keys)
        self._ledger.put(pins)


def trust(ledger: Ledger, hospital: str, fingerprint: str) -> None:
    digits = "".join(fingerprint.replace("-", " ").split())
    if len(digits) != 32 or digits.strip("0123456789abcdefABCDEF"):
        raise ConferraError("A fingerprint is eight groups of four hexadecimal digits.")
    with ledger.transaction():
        pins = Pins.of(ledger)
        known = {name.casefold(): name for name in pins.fingerprints}
        pins.fingerprints[known.get(hospital.casefold(), hospital)] = bytes.fromhex(digits).hex("-", 2)
        ledger.put(pins)
