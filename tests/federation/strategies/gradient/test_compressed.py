import pytest
import torch
from pydantic import ValidationError

from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.messages import Message, digest_of, encode, layout_of, size_of
from federation.models.deltas import Delta
from federation.plan import RunPlan
from federation.privacy.fixed_point import Codec
from federation.protocol import RefusalError
from federation.rounds import Total, check_update
from federation.strategies.catalogue import STRATEGIES
from federation.strategies.gradient.compressed import Compressed
from federation.strategies.gradient.grid import REACH, Grid

TASK = built_in_task("xray-pneumonia")


def drawn(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def round_of(strategy, step, sites):
    updates = {at: step.request.respond(site).tensors() for at, site in enumerate(sites)}
    blank = step.request.blank(strategy.plan)
    for update in updates.values():
        check_update(update, layout_of(blank.tensors()))
    if not step.request.summable:
        return strategy.advance(step, step.request.combine(strategy.plan, updates)), updates[0]
    total = Total(blank)
    for update in updates.values():
        total.add(update)
    return strategy.advance(step, total.message()), updates[0]


@pytest.mark.parametrize("shape", [(1,), (63,), (8, 8), (5, 7, 3, 3)])
def test_a_delta_is_within_half_a_step_and_rebuilds_the_same_bits(shape):
    before = {"w": drawn(0, *shape), "idle": drawn(1, 4), "seen": torch.tensor(3)}
    after = before | {"w": before["w"] + 1e-3 * drawn(2, *shape)}
    delta = Delta.between(before, after)
    near = delta.applied_to(before)
    assert (near["w"] - after["w"]).abs().max() <= (after["w"] - before["w"]).abs().max() / 13
    assert list(delta.codes) == ["w"]
    received, digest = Delta.from_tensors(delta.tensors()), digest_of(encode(near))
    strangers = [after, {"w": torch.ones(1000)}, {}]
    assert encode(received.leading_to(digest, [*strangers, before])) == encode(near)
    assert received.leading_to(digest, strangers) is None


def test_rounding_is_unbiased_repeatable_and_differs_between_hospitals():
    grid, change = Grid(1.0, 112, is_wide=False), {"w": torch.full((20000,), -2.3)}
    first, again, other = (grid.rounded(change, 50, seed) for seed in "aab")
    assert first["w"].equal(again["w"]) and not first["w"].equal(other["w"])
    assert grid.restored(first)["w"].mean() == pytest.approx(-2.3, abs=0.02)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_rounding_does_not_hide_divergence(value):
    with pytest.raises(RefusalError, match="NaN or infinity"):
        Grid(1.0, 10, is_wide=False).rounded({"w": torch.tensor([0, value])}, 5, "")


@pytest.mark.parametrize(("is_wide", "hospitals"), [(False, 3), (False, 32), (True, 200)])
def test_the_largest_changes_add_up_exactly_under_masks_in_a_narrow_ring(is_wide, hospitals):
    # A fifth of the images are held out.
    grid, shapes = Grid(1e-3, 25 * hospitals, is_wide), {"w": torch.Size([999])}
    codec = Codec(layout_of(grid.zeros(shapes)), {}, hospitals)
    total, expected = torch.zeros(codec.size, dtype=torch.uint8), 0
    for hospital in range(hospitals):
        update = grid.rounded({"w": 1e6 * drawn(0, 999)}, 20, str(hospital))
        keys = [(bytes([hospital] * 32), 1), (bytes([(hospital + 1) % hospitals] * 32), -1)]
        codec.mask(sealed := codec.encode(update), keys)
        codec.add(total, sealed)
        expected += update["w"].long()
    assert codec.size <= 999 * grid.dtype.itemsize + 24
    assert grid.holds(summed := codec.decode(total)) and summed["w"].long().equal(expected)


@pytest.mark.parametrize("name", ["fedavg", "fedavg-plus", "fedyogi", "moon", "median", "krum"])
def test_a_compressed_round_ends_near_the_exact_one_for_a_quarter_of_the_bytes(
    name, site_of, step_of, patients
):
    moves, sizes = [], []
    for compress in (False, True):
        site = site_of(patients(3, 3), strategy=name, architecture="edge", compress=compress)
        inner = STRATEGIES[name](site.plan)
        step = step_of(inner, site)
        following, update = round_of(Compressed(inner) if compress else inner, step, [site])
        moves.append(torch.cat([(following.backbone[k] - v).flatten() for k, v in step.backbone.items()]))
        delta = following.request.backbone_delta
        sizes.append(size_of(update) + size_of(delta.tensors() if compress else following.backbone))
    assert torch.cosine_similarity(*moves, dim=0) > 0.95
    assert 0.9 < moves[1].norm() / moves[0].norm() < 1.1
    # MOON's projection is not rounded, and is large beside this network.
    assert sizes[1] < sizes[0] / (3 if name == "moon" else 4)
    assert delta.leading_to(digest_of(encode(following.backbone)), [step.backbone])


def test_a_total_that_may_have_wrapped_is_asked_for_again_in_16_bits(site_of, step_of, patients):
    site = site_of(patients(3, 3), strategy="fedavg", architecture="edge", compress=True)
    strategy = Compressed(STRATEGIES["fedavg"](site.plan))

    def reaching(step, reach) -> Message:
        total = step.request.blank(site.plan)
        total.backbone[REACH] += reach
        return total

    step = step_of(strategy.inner, site)
    again = strategy.advance(step, reaching(step, 128))
    assert again.backbone is step.backbone and again.request.grid(site.plan).dtype == torch.int16
    assert strategy.inner.open_round(again).request.is_wide
    with pytest.raises(ConferraError, match="Too many images"):
        strategy.advance(again, reaching(again, 2**15))


def test_a_private_run_is_never_compressed():
    with pytest.raises(ValidationError, match="rules out compress"):
        RunPlan(task=TASK, strategy="fedavg", epsilon=1, compress=True)
