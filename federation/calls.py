"""One exchange as the nodes are told of it, and what they answer with."""

from enum import StrEnum

import torch
from torch import Tensor

from federation.errors import ConferraError
from federation.messages import Layout, Message, Tensors, layout_of
from federation.plan import RunPlan
from federation.privacy.fixed_point import Codec
from federation.privacy.identity import KEY_BYTES, Peer
from federation.privacy.masking import addressed_to, is_genuine, offer_bytes
from federation.privacy.roll_call import REMEMBERED_RELEASES
from federation.rounds import check_update
from federation.strategies.base import Question

#: The name of the one tensor in an answer that is masked, or that reveals shares.
SEALED = "sealed"
#: Every answer says which hospital, session and stage it was made for.
STAMP = "stamp"


class Stage(StrEnum):
    #: The update itself, which the hub can read.
    PLAIN = "plain"
    OFFER = "offer"
    MASK = "mask"
    REVEAL = "reveal"


class Call(Message):
    stage: Stage
    session: int
    peers: tuple[Peer, ...]
    #: The positions, among the peers, of those who are asked now.
    asked: tuple[int, ...]
    #: Names the set of images that the updates come from.
    release: int
    #: The total of the roll call that settles that release.
    counted: Tensor | None = None
    #: When masking, a row for each peer who is asked. A node needs only what `offers_for` leaves of them.
    offers: Tensor | None = None

    @property
    def hospitals(self) -> list[int]:
        return [self.peers[position].hospital for position in self.asked]

    @property
    def offers_by_peer(self) -> dict[int, Tensor]:
        return {} if self.offers is None else dict(zip(self.asked, self.offers, strict=True))

    def position_of(self, hospital: int) -> int:
        return [peer.hospital for peer in self.peers].index(hospital)

    def offers_for(self, hospital: int) -> Tensor | None:
        """All the offers grow with the square of the hospitals; this part only with their number."""
        return None if self.offers is None else addressed_to(self.offers, self.position_of(hospital))

    def stamp(self, hospital: int) -> Tensor:
        return torch.tensor([hospital, self.session, list(Stage).index(self.stage)])

    @property
    def needs_images(self) -> bool:
        return self.stage in (Stage.PLAIN, Stage.MASK)


class Offer(Message):
    keys: Tensor
    #: Those that the node remembers, padded with zeros.
    releases: Tensor


def codec_for(plan: RunPlan, question: Question, peers: int) -> Codec:
    plan = question.view.of_plan(plan)
    return Codec(layout_of(question.blank(plan).tensors()), question.bounds(plan, peers), peers)


def answer_layout(plan: RunPlan, call: Call, question: Question, offered: int, hospital: int) -> Layout:
    def sealed(*shape: int) -> Layout:
        return {SEALED: (torch.Size(shape), torch.uint8)}

    match call.stage:
        case Stage.PLAIN:
            return layout_of(question.blank_for(question.view.of_plan(plan), hospital).tensors())
        case Stage.OFFER:
            keys = torch.empty(offer_bytes(len(call.peers)), dtype=torch.uint8)
            return layout_of(offer_of(keys, []))
        case Stage.MASK:
            return sealed(codec_for(plan, question, len(call.peers)).size)
    return sealed(offered, KEY_BYTES)


def check_answer(call: Call, layout: Layout, hospital: int, answer: Tensors) -> None:
    """All that the hub can tell of one answer. Under masks, values show only in the total."""
    stamp = call.stamp(hospital)
    if STAMP in answer and answer[STAMP].shape == stamp.shape and answer[STAMP].tolist() != stamp.tolist():
        ours = answer[STAMP][0].item() == hospital
        raise ConferraError("It was made for an earlier exchange." if ours else "It is another hospital's.")
    check_update(answer, layout | layout_of({STAMP: stamp}))
    position = call.position_of(hospital)
    if call.stage is Stage.OFFER and not is_genuine(
        answer["keys"], call.session, position, call.peers[position]
    ):
        raise ConferraError("Its mask key is not signed by this hospital's node.")


def unstamped(answer: Tensors) -> Tensors:
    return {name: tensor for name, tensor in answer.items() if name != STAMP}


def offer_of(keys: Tensor, releases: list[int]) -> Tensors:
    padded = releases + [0] * (REMEMBERED_RELEASES - len(releases))
    return Offer(keys=keys, releases=torch.tensor(padded)).tensors()
