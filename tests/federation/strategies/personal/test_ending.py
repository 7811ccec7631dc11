import json

import pytest
import torch

from federation.models.bundle import load_bundle
from federation.models.decision import NO_VERDICT
from federation.models.inference import Model
from federation.models.opinion import Status
from federation.strategies.personal.checking import gate_samples
from federation.strategies.personal.ending import CARD_BYTES

AMPLE, LACKS_A_LABEL, FEW_HELD_OUT, TINY = range(4)


@pytest.fixture(scope="module")
def run(simulation_of, hospitals_of):
    simulation = simulation_of(fine_tune_epochs=1)
    hospitals = hospitals_of((7, 7, 11, 11), (10, 2, 6, 6), (2, 2, 3, 8), (1, 1, 3, 4))
    return simulation, hospitals, simulation.run(hospitals)


def test_fine_tuning_starts_from_the_head_that_never_saw_the_held_out_fold(run):
    simulation, _, result = run
    start, twins = (
        simulation.asked("hand-in")[0].question.head,
        simulation.asked("evaluate")[-1].question.heads,
    )
    assert start.weight.equal(twins.weight[0])
    assert not torch.allclose(start.weight, result.shared.weights.head.weight, atol=1e-3)


def test_a_model_is_measured_on_its_own_hospital_exactly_as_it_is_stored(run, tmp_path):
    simulation, hospitals, result = run
    result.personal[AMPLE].save(tmp_path)
    _, bundle = load_bundle(tmp_path)
    card, name = bundle.card, "body.bn1.bias"
    assert card.is_personal and not card.why_no_verdicts and card.evidence.patients == 14
    assert not bundle.weights.backbone[name].equal(result.shared.weights.backbone[name])
    [scored] = simulation.test(bundle, [sample for sample in hospitals[AMPLE] if sample.fold == 0])
    assert scored.summary().loss.item() / 14 == pytest.approx(card.evidence.loss, abs=1e-3)


@pytest.mark.parametrize(
    ("hospital", "why"), [(LACKS_A_LABEL, "labelled pneumonia"), (FEW_HELD_OUT, "fewer than 10")]
)
def test_without_enough_held_out_patients_nothing_is_ruled_out_or_disclosed(run, hospital, why):
    simulation, hospitals, result = run
    bundle = result.personal[hospital]
    card, model = bundle.card, Model("", bundle)
    assert why in card.why_no_verdicts
    assert card.evidence.patients == 0 and card.performance is None
    assert card.decision.verdict(card.plan.task, torch.tensor([1.0, 0])) == NO_VERDICT
    opinions = [model.judge(features, None) for features in simulation.features(bundle, hospitals[hospital])]
    assert {opinion.status for opinion in opinions} == {Status.UNCERTAIN}
    assert all(len(opinion.labels_in_play) == 2 for opinion in opinions)
    assert card.why_no_verdicts in {opinion.reason for opinion in opinions}


def test_counts_are_rounded_and_a_hospital_of_under_ten_patients_hands_in_nothing(run):
    simulation, hospitals, result = run
    cohort = result.personal[LACKS_A_LABEL].card.cohort
    assert (cohort.patients, cohort.images_by_label) == (25, (15, 10))
    assert TINY not in result.personal
    update = simulation.asked("hand-in")[0].question.respond(simulation.site(hospitals[TINY])).tensors()
    assert not update.pop("card").numpy().tobytes().strip()
    assert not any(tensor.any() for tensor in update.values())


def test_the_hub_keeps_its_own_plan_and_drops_a_card_that_does_not_fit(run):
    simulation, _, result = run
    plan, request = simulation.plan, simulation.asked("hand-in")[0].question
    card = result.personal[AMPLE].card.model_dump(mode="json")

    def handed(**changes):
        text = json.dumps(card | changes).encode().ljust(CARD_BYTES)
        return request.blank(plan).tensors() | {"card": torch.frombuffer(bytearray(text), dtype=torch.uint8)}

    updates = {
        1: handed(plan=card["plan"] | {"architecture": "vgg16"}, is_personal=False),
        2: handed(decision=card["decision"] | {"verdict_from": [0.9]}),
        3: handed(gate="none"),
    }
    [(hospital, bundle)] = request.combine(plan, updates).bundles.items()
    assert (hospital, bundle.card.plan, bundle.card.is_personal) == (1, plan, True)


def test_a_gate_leaves_out_patients_so_that_the_census_less_the_gates_is_nobodys_features(run):
    simulation, hospitals, result = run
    samples, bundle = hospitals[FEW_HELD_OUT], result.personal[FEW_HELD_OUT]
    assert not torch.allclose(
        bundle.weights.gate.mean, simulation.features(bundle, samples).mean(0), atol=1e-3
    )
    assert [len(gate_samples(each, "a")) for each in (samples[:10], hospitals[AMPLE])] == [5, 24]
    assert gate_samples(samples, "a") != gate_samples(samples, "b")
