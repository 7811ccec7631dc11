import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from federation.errors import ConferraError
from federation.messages import layout_of
from federation.privacy import masking, shamir
from federation.privacy.fixed_point import WIDE_STEP, Codec
from federation.privacy.identity import Identity, Peer
from federation.privacy.ledger import Ledger
from federation.privacy.masking import Session
from federation.privacy.pins import PinChecker, trust
from federation.protocol import RefusalError

BOUND = 50


def update(seed):
    random = torch.Generator().manual_seed(seed)
    return {
        "big/weights": (torch.rand(300, 7, generator=random) * 2 - 1) * BOUND,
        "sums": torch.randn(11, generator=random).double() * 1e6,
        "count": torch.tensor(seed),
    }


def codec_for(hospitals):
    return Codec(layout_of(update(0)), {"big": BOUND}, hospitals)


def meet(count):
    identities = [Identity(f"secret {number}") for number in range(count)]
    peers = tuple(Peer(hospital=n, name=str(n), keys=each.public) for n, each in enumerate(identities))
    sessions = [Session.begin(1, peers, identity) for identity in identities]
    offers = {n: session.offer(identities[n]) for n, session in enumerate(sessions)}
    return identities, sessions, offers


@settings(max_examples=15)
@given(st.integers(3, 24), st.data())
def test_the_total_is_the_survivors_plain_sum_whoever_drops_out_when(count, data):
    identities, sessions, offers = meet(count)
    order, least = data.draw(st.permutations(range(count))), masking.threshold(count)
    sizes = sorted(data.draw(st.lists(st.integers(least, count), min_size=3, max_size=3)))
    revealing, survivors, offered = (tuple(sorted(order[:size])) for size in sizes)
    offers, codec = {n: offers[n] for n in offered}, codec_for(count)
    total = torch.zeros(codec.size, dtype=torch.uint8)
    for n in survivors:
        clear = codec.encode(update(n))
        own = {sender: masking.addressed_to(offer, n) for sender, offer in offers.items()}
        assert {len(offer) for offer in own.values()} == {252}
        codec.mask(masked := clear.clone(), sessions[n].masks(identities[n], own))
        assert (masked == clear).float().mean() < 0.02
        codec.add(total, masked)
    if not masking.hold_together(offered, survivors):
        return
    shares = {n: sessions[n].reveal(survivors) for n in revealing}
    codec.mask(total, masking.remaining_masks(offers, survivors, shares))
    steps = {"big/weights": BOUND * (count / 2**31 + 2**-23), "sums": WIDE_STEP, "count": 0}
    for name, unmasked in codec.decode(total).items():
        plain = sum(update(n)[name].double() for n in survivors)
        torch.testing.assert_close(unmasked.double(), plain, atol=count * steps[name], rtol=3e-7)


def test_a_late_update_stays_hidden_after_its_mask_key_was_rebuilt():
    identities, sessions, offers = meet(4)
    masks = [session.masks(identities[n], offers) for n, session in enumerate(sessions)]
    shares = {n: sessions[n].reveal((0, 1, 2)) for n in range(3)}
    learnt = {key for key, _ in masking.remaining_masks(offers, (0, 1, 2), shares)}
    assert [key for key, _ in masks[3] if key not in learnt] == [sessions[3].own_mask]


def test_a_total_is_unmasked_once_and_only_with_three_and_a_majority():
    identities, sessions, offers = meet(8)
    sessions[0].masks(identities[0], offers)
    for survivors in [(0, 1, 2, 3), (0, 0, 1, 2, 3), (1, 2, 3, 4, 5), (0, 1, 2, 3, 9)]:
        with pytest.raises(RefusalError, match="Too few"):
            sessions[0].reveal(survivors)
    first = sessions[0].reveal((0, 1, 2, 3, 4, 5))
    restarted = Session.model_validate_json(sessions[0].model_dump_json())
    assert torch.equal(restarted.reveal((0, 1, 2, 3, 4, 5)), first)
    with pytest.raises(RefusalError, match="already unmasked"):
        restarted.reveal((0, 1, 2, 3, 4))
    with pytest.raises(RefusalError, match="at least two others"):
        meet(2)


@given(st.integers(3, 40), st.data())
def test_holding_together_is_being_connected(count, data):
    ring, survivors = list(range(count)), data.draw(st.sets(st.integers(0, count - 1), min_size=1))
    reached = {min(survivors)}
    for _ in ring:
        reached |= {peer for known in reached for peer in masking.neighbours(ring, known)} & survivors
    assert masking.hold_together(ring, list(survivors)) == (reached == survivors)


def test_an_offer_that_the_hub_swapped_is_refused():
    identities, sessions, offers = meet(3)
    offers[1][:32] = offers[2][:32]
    with pytest.raises(RefusalError, match="not genuine"):
        sessions[0].masks(identities[0], offers)


def test_the_hub_notices_any_changed_byte_of_an_offer_and_a_peer_any_of_its_part():
    identities, sessions, offers = meet(3)
    sender = sessions[1].peers[1]
    assert masking.is_genuine(offers[1], 1, 1, sender)
    for at in range(0, len(offers[1]), 7):
        changed = offers[1].clone()
        changed[at] ^= 1
        assert not masking.is_genuine(changed, 1, 1, sender)
        if not (own := masking.addressed_to(changed, 2)).equal(masking.addressed_to(offers[1], 2)):
            with pytest.raises(RefusalError, match=r"not genuine|not signed"):
                sessions[2].masks(identities[2], offers | {1: own})


def test_any_threshold_of_shares_gives_the_key_and_fewer_do_not():
    key = shamir.random_key()
    shares = dict(enumerate(shamir.split(key, 5, 3)))
    for size in (2, 3):
        for holders in itertools.combinations(shares, size):
            assert (shamir.combine({n: shares[n] for n in holders}) == key) == (size == 3)


@pytest.mark.parametrize("value", [BOUND * 1.01, -BOUND * 1.01, torch.nan])
def test_overflow_is_an_error_and_never_a_clipped_value(value):
    tensors = update(0)
    tensors["big/weights"][5, 5] = value
    with pytest.raises(ConferraError, match="too large"):
        codec_for(3).encode(tensors)


def test_a_changed_key_is_refused_until_the_operator_trusts_it(tmp_path):
    old, new = (Peer(hospital=1, name="North", keys=Identity(secret).public) for secret in "ab")
    ledger = Ledger(tmp_path / "ledger")
    with ledger.transaction():
        PinChecker(ledger).check([old])
    ledger = Ledger(tmp_path / "ledger")
    with pytest.raises(RefusalError, match="has changed"):
        PinChecker(ledger).check([new])
    trust(ledger, "north", new.keys.fingerprint.upper().replace("-", " "))
    PinChecker(ledger).check([new])
    forged = new.keys.model_copy(update={"sealing": old.keys.sealing})
    with pytest.raises(RefusalError, match="not genuine"):
        PinChecker(ledger).check([new.model_copy(update={"keys": forged})])
