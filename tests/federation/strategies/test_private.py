import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants import RDPAccountant

from federation.calls import Stage
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.privacy import noise
from federation.privacy.budget import spent
from federation.progress import no_progress
from federation.protocol import Permissions, Problem, RefusalError
from federation.simulation import Simulation
from federation.strategies.census import Census
from federation.strategies.private import sgd
from federation.strategies.private.strategy import PRIVATE_REQUESTS
from federation.strategies.private.sums import NoisyRequest

TASK = built_in_task("xray-pneumonia")


def plan(**settings):
    return RunPlan(task=TASK, architecture="mobilenet", **{"epsilon": 30} | settings)


@pytest.fixture(scope="module")
def samples(synthetic_folder, feature_cache):
    return read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples


@pytest.fixture(scope="module")
def shares(samples):
    return [samples[:30], samples[30:70], samples[70:]]


class Watched(Simulation):
    def answer(self, exchange, hospital):
        if exchange.call.stage is Stage.MASK:
            self.__dict__.setdefault("asked", {})[exchange.call.session] = exchange.question
        return super().answer(exchange, hospital)


@pytest.fixture(scope="module")
def runs(shares, feature_cache):
    simulations = [Watched(plan(strategy=name, rounds=2), feature_cache) for name in ("analytic", "fedavg")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "os", SimpleNamespace(urandom=random.Random(0).randbytes))
        return [(simulation, simulation.train(shares)) for simulation in simulations]


def site_of(simulation, bundle, samples, noise):
    return replace(simulation.site(samples, bundle), noise=noise)


def test_private_runs_learn_spend_exactly_their_budget_and_say_so(runs, samples):
    assert {type(request) for run, _ in runs for request in run.asked.values()} == set(PRIVATE_REQUESTS)
    for simulation, bundle in runs:
        used = [request.share_of_budget(simulation.plan) for request in simulation.asked.values()]
        assert list(map(sum, zip(*used, strict=True))) == pytest.approx([1, 1])
        summary = simulation.test(bundle, samples)[0].summary()
        assert summary.confusion.trace() > 0.65 * len(samples)
        assert "epsilon 30, delta 1e-05" in bundle.card.plan.privacy
        assert bundle.card.evidence.accuracy_margin > 0


def test_one_patient_moves_no_sum_by_more_than_the_noise_allows_for(runs, samples):
    simulation, bundle = runs[0]
    for request in simulation.asked.values():
        assert isinstance(request, NoisyRequest)
        moves = []
        for fold in (0, 1):
            # Many images under both labels, and then one alone.
            for own in (samples[:12], samples[:1]):
                patient = [replace(sample, patient="one", fold=fold) for sample in own]
                with_, without = (
                    request.respond(site_of(simulation, bundle, samples[12:30] + extra, noise=0)).sums
                    for extra in (patient, [])
                )
                parts = [(with_[name] - without[name]).norm() * request.lengths[name] for name in with_]
                moves.append(float(torch.stack(parts).norm()))
                assert moves[-1] <= 1e-5 + bool(request.share_of_budget(simulation.plan).of_fold(fold))
        assert max(moves) > 0.05


def test_noise_has_its_stated_size_and_never_comes_from_a_seed(runs):
    simulation, bundle = runs[0]
    request = next(each for each in simulation.asked.values() if each.name == "private-moments")
    grams = []
    for _ in range(2):
        torch.manual_seed(0)
        grams.append(request.respond(site_of(simulation, bundle, [], noise=0.5)).sums["gram"])
    expected = 0.5 * noise.gaussian_deviation(simulation.plan, 0.65) / request.lengths["gram"]
    assert float((grams[0] - grams[1]).std()) == pytest.approx(expected * math.sqrt(2), rel=0.02)


def test_dp_sgd_clips_each_patient_and_noises_even_an_empty_step(runs, samples, monkeypatch):
    simulation, bundle = runs[1]
    request = next(each for each in simulation.asked.values() if each.name == "private-train")
    # The changes of a head that reads features divided by this, in units of the clipped step.
    unit = sgd.TOTAL_STEP / (2 * request.patients) * sgd.CLIPPING_NORM / request.head.weight.shape[1] ** 0.5
    deviation = noise.sgd_deviation(simulation.plan, 0.65 / 2, sgd.SAMPLING_RATE, 4)
    empty = request.respond(site_of(simulation, bundle, [], noise=1)).weight
    assert float(empty.std()) == pytest.approx(unit * deviation * math.sqrt(4), rel=0.1)
    monkeypatch.setattr(sgd, "secret_normal", torch.zeros_like)
    monkeypatch.setattr(sgd, "secret_uniform", torch.zeros)
    patient = [replace(sample, patient="one", fold=1) for sample in samples]
    assert 0 < request.respond(site_of(simulation, bundle, patient, noise=1)).weight.norm() <= 4.001 * unit


@pytest.mark.filterwarnings("ignore:Optimal order")
@given(st.floats(0.1, 100), st.sampled_from([1e-3, 1e-5, 1e-12]), st.integers(1, 20))
def test_opacus_own_accountant_agrees_with_the_whole_run(epsilon, delta, steps):
    settings, accountant = plan(epsilon=epsilon, delta=delta), RDPAccountant()
    order, _ = noise._allowance(epsilon, delta)
    accountant.history = [(noise.gaussian_deviation(settings, share), 1, 1) for share in (0.05, 0.3)]
    accountant.history.append((noise.sgd_deviation(settings, 0.65, 0.25, steps), 0.25, steps))
    assert 0.99 * epsilon < accountant.get_epsilon(delta, alphas=[order]) <= epsilon * (1 + 1e-6)


def test_a_node_keeps_its_budget_across_runs(shares, feature_cache):
    simulation = Simulation(plan(), feature_cache, permissions=Permissions(epsilon=50))
    simulation.train(shares)
    with pytest.raises(RefusalError, match="30 of 50") as refusal:
        simulation.train(shares)
    assert refusal.value.problem is Problem.OVER_BUDGET
    assert spent(simulation.nodes[0]._ledger, TASK.name) == (30, 1e-5)


@pytest.mark.parametrize(("greedy", "reason"), [(Census(), "does not belong"), (None, "own epsilon")])
def test_a_node_refuses_exact_sums_and_a_question_asked_too_often(
    shares, feature_cache, runs, greedy, reason
):
    moments = next(each for each in runs[0][0].asked.values() if each.name == "private-moments")

    class Greedy(Simulation):
        def answers(self, exchange):
            if exchange.question.name == "private-temperature":
                exchange = replace(exchange, question=greedy or moments)
            return super().answers(exchange)

    with pytest.raises(RefusalError, match=reason):
        Greedy(plan(), feature_cache).train(shares)


def test_an_operator_can_insist_on_privacy_and_too_little_data_is_an_error(shares, feature_cache):
    with pytest.raises(RefusalError, match="only in private runs"):
        Simulation(plan(epsilon=None), feature_cache, permissions=Permissions(only_private=True)).train(
            shares
        )
    request, tiny = PRIVATE_REQUESTS[0](), plan(epsilon=0.1)
    total = request.blank(tiny).model_copy(update={"hospitals": torch.tensor(3)})
    total.sums["labels"] += 60
    with pytest.raises(ConferraError, match="noise drowns them"):
        request.cohort(tiny, total)
