"""Secure aggregation that tolerates dropouts (Bonawitz et al. 2017), both halves.

A session has three exchanges. Each node offers a fresh mask key and sealed shares of its secrets; sends its
update under a mask of its own and masks that cancel with its neighbours'; and reveals, for each peer, a share
of either its own mask (it survived) or its mask key (it dropped out), never both.

Departures: shares are sealed under long-term keys, which saves an exchange, and masks go to neighbours on
a ring (as in Bell et al. 2020), so a node's work grows with the logarithm of the number of hospitals.
Peers are known by their position in the session.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

import torch
from cryptography.exceptions import InvalidTag
from torch import Tensor

from federation.plan import LEAST_MASKED_HOSPITALS
from federation.privacy import shamir
from federation.privacy.identity import (
    KEY_BYTES,
    SEAL_BYTES,
    SIGNATURE_BYTES,
    Identity,
    Peer,
    agree,
    public_key,
)
from federation.privacy.ledger import Entry
from federation.protocol import Problem, RefusalError

#: A box holds a share of the sender's mask key, a share of its own mask, and its blind.
_BOX_BYTES = 3 * KEY_BYTES + SEAL_BYTES
#: A mask key and the digest of all the boxes, so that a peer can check the signature with its own box alone.
_SIGNED_BYTES = KEY_BYTES + hashlib.sha256().digest_size
_HEAD_BYTES = _SIGNED_BYTES + SIGNATURE_BYTES

#: A key, and whether its stream is added (1) or subtracted (-1).
Mask = tuple[bytes, int]


def threshold(peers: int) -> int:
    """A majority, so that the hub cannot gather both kinds of share for one node."""
    return max(LEAST_MASKED_HOSPITALS, peers // 2 + 1)


def offer_bytes(peers: int) -> int:
    return _HEAD_BYTES + peers * _BOX_BYTES


def addressed_to(offers: Tensor, position: int) -> Tensor:
    """Each offer's head, and the one box that this peer can open. An offer so narrowed stays as it is."""
    if offers.shape[-1] == offer_bytes(1):
        return offers
    box = offers[..., offer_bytes(position) : offer_bytes(position + 1)]
    return torch.cat([offers[..., :_HEAD_BYTES], box], dim=-1)


def neighbours(ring: Sequence[int], position: int) -> set[int]:
    at, reach = ring.index(position), _reach(ring)
    return {ring[(at + step) % len(ring)] for step in range(-reach, reach + 1)} - {position}


def hold_together(ring: Sequence[int], survivors: Sequence[int]) -> bool:
    """Masks hide all but the total only while they link every survivor; two wide gaps cut the ring."""
    places = sorted(map(ring.index, survivors))
    gaps = [
        (after - before) % len(ring) for before, after in zip(places, places[1:] + places[:1], strict=True)
    ]
    return sum(gap > _reach(ring) for gap in gaps) < 2


def _reach(ring: Sequence[int]) -> int:
    return max(4, (len(ring) - 1).bit_length())


class Session(Entry):
    """A node's side. It is stored before each answer leaves, so a restart breaks no promise."""

    id: int
    peers: tuple[Peer, ...]
    position: int
    mask_key: bytes
    own_mask: bytes
    #: Known to the peers and never to the hub. It hides a total that only the nodes should read.
    blind: bytes
    #: What each peer that made an offer sealed for this node.
    boxes: dict[int, bytes] = {}
    survivors: tuple[int, ...] | None = None

    @classmethod
    def begin(cls, session: int, peers: tuple[Peer, ...], identity: Identity) -> "Session":
        keys = [peer.keys for peer in peers]
        if len(set(keys)) < max(len(keys), LEAST_MASKED_HOSPITALS) or identity.public not in keys:
            raise RefusalError(Problem.UNSAFE, "Masking needs this node and at least two others.")
        mask_key, own_mask, blind = (shamir.random_key() for _ in range(3))
        position = keys.index(identity.public)
        return cls(
            id=session, peers=peers, position=position, mask_key=mask_key, own_mask=own_mask, blind=blind
        )

    def offer(self, identity: Identity) -> Tensor:
        public, count = public_key(self.mask_key), len(self.peers)
        shares = (shamir.split(secret, count, threshold(count)) for secret in (self.mask_key, self.own_mask))
        context = _context(self.id, self.position, public)
        boxes = b"".join(
            identity.seal(peer.keys, key_share + mask_share + self.blind, context)
            for peer, key_share, mask_share in zip(self.peers, *shares, strict=True)
        )
        digest = hashlib.sha256(boxes).digest()
        return _as_tensor(public + digest + identity.sign(context + digest) + boxes)

    def masks(self, identity: Identity, offers: Mapping[int, Tensor]) -> list[Mask]:
        if len(offers) < threshold(len(self.peers)) or self.position not in offers:
            raise RefusalError(Problem.UNSAFE, "Too few hospitals made an offer.")
        near = neighbours(sorted(offers), self.position)
        masks = [(self.own_mask, 1)]
        self.boxes = {}
        for sender, tensor in offers.items():
            offer, peer = addressed_to(tensor, self.position).numpy().tobytes(), self.peers[sender]
            public, context = offer[:KEY_BYTES], _context(self.id, sender, offer[:KEY_BYTES])
            try:
                self.boxes[sender] = identity.unseal(peer.keys, offer[_HEAD_BYTES:], context)
            except InvalidTag:
                raise RefusalError(Problem.UNSAFE, f"The offer of {peer.name!r} is not genuine.") from None
            if sender in near:
                if not _is_signed(offer, self.id, sender, peer):
                    raise RefusalError(Problem.UNSAFE, f"The mask key of {peer.name!r} is not signed by it.")
                masks.append(_pair_mask(self.mask_key, public, self.position, sender))
        return masks

    def reveal(self, survivors: tuple[int, ...]) -> Tensor:
        if self.survivors not in (None, survivors):
            raise RefusalError(Problem.UNSAFE, "This total was already unmasked, with other survivors.")
        ring = sorted(self.boxes)
        enough = len(set(survivors)) >= threshold(len(self.peers)) and self.position in survivors
        if not (enough and set(survivors) <= set(ring) and hold_together(ring, survivors)):
            raise RefusalError(Problem.UNSAFE, "Too few hospitals are left to unmask a total.")
        self.survivors = survivors
        shares = [self.boxes[peer][KEY_BYTES * (peer in survivors) :][:KEY_BYTES] for peer in ring]
        return _as_tensor(b"".join(shares)).view(len(ring), KEY_BYTES)

    def blinds(self) -> list[bytes]:
        """Those that lie on the total."""
        return [self.boxes[peer][2 * KEY_BYTES :] for peer in self.survivors or ()]


def _context(session: int, sender: int, public: bytes) -> bytes:
    return f"offer {session} {sender} ".encode() + public


def is_genuine(offer: Tensor, session: int, sender: int, peer: Peer) -> bool:
    """Of a whole offer, as the hub receives it."""
    data = offer.numpy().tobytes()
    is_whole = hashlib.sha256(data[_HEAD_BYTES:]).digest() == data[KEY_BYTES:_SIGNED_BYTES]
    return is_whole and _is_signed(data, session, sender, peer)


def _is_signed(offer: bytes, session: int, sender: int, peer: Peer) -> bool:
    signed = _context(session, sender, offer[:KEY_BYTES]) + offer[KEY_BYTES:_SIGNED_BYTES]
    return peer.keys.signed(signed, offer[_SIGNED_BYTES:_HEAD_BYTES])


def remaining_masks(
    offers: Mapping[int, Tensor], survivors: Sequence[int], shares: Mapping[int, Tensor]
) -> Iterator[Mask]:
    """The hub's side: what takes the last masks off the survivors' total."""
    ring = sorted(offers)
    rows = {holder: tensor.numpy() for holder, tensor in shares.items()}
    for row, peer in enumerate(ring):
        secret = shamir.combine({holder: held[row].tobytes() for holder, held in rows.items()})
        if peer in survivors:
            yield secret, -1
        else:
            for survivor in neighbours(ring, peer).intersection(survivors):
                yield _pair_mask(secret, offers[survivor][:KEY_BYTES].numpy().tobytes(), peer, survivor)


def _pair_mask(private: bytes, public: bytes, position: int, other: int) -> Mask:
    return agree(private, public, "pair mask"), 1 if position < other else -1


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
