"""What the hub gets to read in whole runs, and what nodes refuse it."""

from dataclasses import replace

import pytest
import torch

from federation import coordinator
from federation.calls import SEALED, Stage
from federation.data.tasks import built_in_task
from federation.node.samples import read_folder
from federation.plan import MIN_CELL, RunPlan
from federation.progress import no_progress
from federation.protocol import Permissions, Problem, RefusalError
from federation.simulation import Simulation
from federation.strategies.census import Census, CensusUpdate
from federation.strategies.findings.counting import CountFindings
from federation.strategies.view import View

PLAN = RunPlan(task=built_in_task("xray-pneumonia"), architecture="edge", pixels=64)


@pytest.fixture(scope="module")
def shares(synthetic_folder, feature_cache):
    samples = read_folder(synthetic_folder(PLAN.task.name), PLAN.task, feature_cache, no_progress).samples
    return [samples[1:40], samples[40:80], samples[80:], samples[:1]]


@pytest.fixture
def totals(monkeypatch):
    """Every total that the hub reads."""
    read, conclude = [], coordinator.Coordinator._conclude

    def watched(self, exchange, total):
        read.append(total)
        return conclude(self, exchange, total)

    monkeypatch.setattr(coordinator.Coordinator, "_conclude", watched)
    return read


def images_by_fold(totals):
    return [total.features.images.flatten() for total in totals if isinstance(total, CensusUpdate)]


def test_the_hub_gets_only_noise_from_one_hospital_and_from_a_roll_call(shares, feature_cache, totals):
    class Curious(Simulation):
        def answer(self, exchange, hospital):
            answer = super().answer(exchange, hospital)
            assert exchange.call.stage is not Stage.PLAIN
            if exchange.call.stage is Stage.MASK and len(answer[SEALED]) > 10_000:
                assert answer[SEALED].bincount().max() < 0.01 * len(answer[SEALED])
            return answer

    assert Curious(PLAN, feature_cache).train(shares).card.cohort.images == 120
    assert all(total.blinded.abs().min() > 2**30 for total in totals[:2])


def test_masks_change_the_model_by_no_more_than_rounding(shares, feature_cache):
    masked, plain = (
        Simulation(PLAN, feature_cache).train(each)
        for each in (shares, [[s for share in shares for s in share]])
    )
    assert (masked.card.plan.secure_aggregation, plain.card.plan.secure_aggregation) == (True, False)
    error = (masked.weights.head.weight - plain.weights.head.weight).abs().max()
    assert error < 1e-3 * plain.weights.head.weight.abs().max()


@pytest.mark.parametrize("hospitals", [2, 4])
def test_a_retraining_never_shows_one_added_or_withdrawn_patient(shares, feature_cache, totals, hospitals):
    simulation, (first, *others) = Simulation(PLAN, feature_cache), shares[:hospitals]
    for own in (first[1:], first, first[2:]):
        simulation.train([own, *others])
    before, added, withdrawn = images_by_fold(totals)
    assert torch.equal(added, before)
    assert (before - withdrawn).max() >= MIN_CELL


def test_leaving_out_a_tiny_hospital_does_not_show_its_patient(shares, feature_cache, totals):
    simulation = Simulation(PLAN, feature_cache)
    simulation.train(shares)
    simulation.train(shares[:3])
    everyone, fewer = images_by_fold(totals)
    assert sorted((everyone - fewer).tolist())[-2] == 0
    assert (everyone - fewer).max() >= MIN_CELL


@pytest.mark.parametrize(
    ("stage", "change", "reason"),
    [
        (Stage.REVEAL, {"asked": (0, 1, 2)}, "not of the hospitals"),
        (Stage.MASK, {"release": 5}, "without a roll call"),
        (Stage.MASK, {"session": 5}, "made no offer"),
        (Stage.MASK, {"stage": Stage.PLAIN}, "without a mask"),
    ],
)
def test_a_node_refuses_a_hub_that_bends_the_rules(shares, feature_cache, stage, change, reason):
    class Bending(Simulation):
        def answer(self, exchange, hospital):
            if (exchange.question.name, exchange.call.stage) == ("census", stage):
                exchange = replace(exchange, call=exchange.call.model_copy(update=change))
            return super().answer(exchange, hospital)

    with pytest.raises(RefusalError, match=reason):
        Bending(PLAN, feature_cache, permissions=Permissions()).train(shares)


@pytest.mark.parametrize(
    ("question", "stage", "reason"),
    [(CountFindings(), Stage.MASK, "does not belong"), (Census(), Stage.PLAIN, "without the planned mask")],
)
def test_consent_covers_only_what_was_described(shares, feature_cache, question, stage, reason):
    class Straying(Simulation):
        def answer(self, exchange, hospital):
            call = exchange.call.model_copy(update={"stage": stage})
            return super().answer(replace(exchange, question=question, call=call), hospital)

    with pytest.raises(RefusalError, match=reason):
        Straying(PLAN, feature_cache).train(shares)


@pytest.mark.parametrize("settings", [{"strategy": "median"}, {"secure_aggregation": False}])
def test_nothing_leaves_a_node_in_a_run_that_it_has_not_consented_to(shares, feature_cache, settings):
    simulation = Simulation(RunPlan(**dict(PLAN) | settings), feature_cache, permissions=Permissions())
    with pytest.raises(RefusalError) as refusal:
        simulation.train(shares)
    assert (refusal.value.problem, simulation.bytes_received) == (Problem.NEEDS_CONSENT, 0)


@pytest.mark.parametrize("view", [{"first_fold": 1}, {"finding": 0}, {"architecture": "edge"}])
def test_a_private_run_cannot_show_a_node_its_patients_in_another_way(shares, feature_cache, view):
    class Rotating(Simulation):
        def answer(self, exchange, hospital):
            question = exchange.question.model_copy(update={"view": View(**view)})
            return super().answer(replace(exchange, question=question), hospital)

    with pytest.raises(RefusalError, match="not in the run's plan"):
        Rotating(RunPlan(task=PLAN.task, architecture="mobilenet", epsilon=8), feature_cache).train(shares)


def test_a_node_refuses_rounds_beyond_the_plan(shares, feature_cache):
    class Insatiable(Simulation):
        def answer(self, exchange, hospital):
            if exchange.question.name == "train":
                exchange = replace(exchange, question=exchange.question.model_copy(update={"round": 2}))
            return super().answer(exchange, hospital)

    plan = RunPlan(**dict(PLAN) | {"strategy": "fedavg", "rounds": 1, "warm_start": False})
    with pytest.raises(RefusalError, match="more rounds"):
        Insatiable(plan, feature_cache).train(shares)
