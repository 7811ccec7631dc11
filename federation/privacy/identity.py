"""A node's long-term keys: one that signs, and one that seals what it sends its peers through the hub."""

import hashlib
import secrets
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import BaseModel, ConfigDict, Field

KEY_BYTES = 32
SIGNATURE_BYTES = 64
_NONCE_BYTES = 12
#: What sealing adds to a message: a nonce and a tag.
SEAL_BYTES = _NONCE_BYTES + 16

_HexKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class PublicKeys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    signing: _HexKey
    sealing: _HexKey
    #: Of the sealing key.
    signature: str = Field(pattern=r"^[0-9a-f]{128}$")

    @property
    def fingerprint(self) -> str:
        """For people to compare."""
        return hashlib.sha256(bytes.fromhex(self.signing)).digest()[:16].hex("-", 2)

    @property
    def belong_together(self) -> bool:
        return self.signed(b"sealing key" + bytes.fromhex(self.sealing), bytes.fromhex(self.signature))

    def signed(self, message: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.signing)).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class Peer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    hospital: int
    name: str
    keys: PublicKeys


class Identity:
    def __init__(self, secret: str) -> None:
        self._signing = Ed25519PrivateKey.from_private_bytes(derive(secret.encode(), "signing"))
        self._sealing = derive(secret.encode(), "sealing")
        self._channels: dict[str, AESGCM] = {}
        sealing = public_key(self._sealing)
        self.public = PublicKeys(
            signing=self._signing.public_key().public_bytes_raw().hex(),
            sealing=sealing.hex(),
            signature=self.sign(b"sealing key" + sealing).hex(),
        )

    def sign(self, message: bytes) -> bytes:
        return self._signing.sign(message)

    def seal(self, peer: PublicKeys, message: bytes, context: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._channel(peer).encrypt(nonce, message, context)

    def unseal(self, peer: PublicKeys, box: bytes, context: bytes) -> bytes:
        """Raises InvalidTag unless that peer sealed the box for this node, in this context."""
        return self._channel(peer).decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], context)

    def _channel(self, peer: PublicKeys) -> AESGCM:
        if peer.sealing not in self._channels:
            self._channels[peer.sealing] = AESGCM(agree(self._sealing, bytes.fromhex(peer.sealing), "boxes"))
        return self._channels[peer.sealing]


def new_secret() -> str:
    return secrets.token_hex(KEY_BYTES)


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), KEY_BYTES, salt=None, info=f"conferra {purpose}".encode()).derive(secret)


def public_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def agree(private: bytes, public: bytes, purpose: str) -> bytes:
    """The key that two parties both reach, each from its own private key and the other's public one."""
    shared = X25519PrivateKey.from_private_bytes(private).exchange(X25519PublicKey.from_public_bytes(public))
    return derive(shared, purpose)
