import math
from dataclasses import replace

import pytest
import torch

from federation.data.boxes import Box
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.models.architectures import ARCHITECTURES
from federation.models.necks.attention import GRID, Attention
from federation.models.necks.detector import Detector
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.rounds import Total
from federation.simulation import Simulation
from federation.strategies.base import Step
from federation.strategies.screening.attention import TrainAttention, cells, misalignment
from federation.strategies.screening.detector import DetectorStrategy, MatchBoxes, TrainDetector
from federation.strategies.screening.held_out import CountPatients, Patients, folds_to_hold_out
from federation.strategies.screening.rounds import averaged
from federation.strategies.screening.strategy import NeckMemory

TASK = built_in_task("ct-tumour-boxes")
DETECTOR = RunPlan(task=TASK, strategy="detector", architecture="edge", pixels=64)
ATTENTION = RunPlan(task=TASK, strategy="attention", architecture="edge", pixels=64)
BOX = Box(1, 0.5, 0.5, 0.1, 0.1)


@pytest.fixture(scope="module")
def samples(synthetic_folder, feature_cache):
    """Each of another patient, and none held out."""
    found = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples[::10]
    return [replace(sample, patient=str(index), fold=1) for index, sample in enumerate(found)]


@pytest.fixture(scope="module")
def train_detector():
    return TrainDetector(neck=dict(Detector(2).state_dict()), held_out=(0, 2), round=1, images=12)


def train_attention(**replaced):
    torch.manual_seed(0)
    neck = dict(Attention(ARCHITECTURES["edge"].widths, 2).state_dict()) | replaced
    return TrainAttention(neck=neck, held_out=(0,), round=1, images=12, class_weights=torch.ones(2))


def summed(request, plan, updates):
    total = Total(request.blank(plan))
    for update in updates:
        total.add(update.tensors())
    return averaged(request.neck, total.message())


def test_the_head_is_averaged_by_boxes_and_the_rest_by_images(train_detector, samples):
    def update(change, *boxes):
        neck = train_detector.module(DETECTOR)
        for tensor in neck.state_dict().values():
            if tensor.is_floating_point():
                tensor += change
        return train_detector.changes(neck, [replace(samples[0], boxes=(BOX,) * count) for count in boxes])

    after = summed(train_detector, DETECTOR, [update(4, 3), update(-8, 1, 0, 0)])
    for name, change in {
        "head.2.bias": (3 * 4 - 8) / 4,
        "pyramid.mix.1.1.bias": (4 - 3 * 8) / 4,
        "backbone.bn1.running_mean": (4 - 3 * 8) / 4,
    }.items():
        torch.testing.assert_close(after[name], train_detector.neck[name] + change)
    without_boxes = summed(train_detector, DETECTOR, [update(4, 0)])
    assert without_boxes["head.2.bias"] is train_detector.neck["head.2.bias"]


def test_training_repeats_exactly_and_the_proximal_term_holds_it_back(train_detector, samples, feature_cache):
    def moved(mu):
        plan = DETECTOR.model_copy(update={"proximal_mu": mu, "batch_size": 2})
        update = train_detector.respond(Simulation(plan, feature_cache).site(samples[3:9]))
        return update.parameters["backbone.conv1.weight"]

    free = moved(0)
    assert torch.equal(free, moved(0))
    assert moved(1000).norm() < 0.8 * free.norm()


@pytest.mark.parametrize("change", [{"fold": 2}, {"patient": "one"}, {"boxes_known": False}])
def test_a_hospital_with_four_usable_patients_sends_zeros(change, train_detector, samples, feature_cache):
    few = samples[:3] + [replace(sample, **change) for sample in samples[3:]]
    update = train_detector.respond(Simulation(DETECTOR, feature_cache).site(few))
    assert not any(tensor.any() for tensor in update.tensors().values())


def test_the_consensus_is_the_mean_of_the_hospitals_maps_weighted_by_size(samples, feature_cache):
    request = train_attention(**{"weigh.weight": torch.ones(1, 32)})
    updates, maps = [], []
    for share in (samples[:5], samples[5:]):
        site = Simulation(ATTENTION, feature_cache).site(share)
        updates.append(request.respond(site))
        trained = request.model_copy(update={"neck": summed(request, ATTENTION, updates[-1:])})
        maps.append(trained.module(ATTENTION).attention(cells(site, share)).mean(0))
    assert not torch.allclose(*maps, atol=1e-3)
    consensus = summed(request, ATTENTION, updates)["consensus"]
    torch.testing.assert_close(consensus, (5 * maps[0] + 7 * maps[1]) / 12)


def test_misalignment_is_of_the_mean_map_and_nothing_before_a_consensus():
    attention = torch.tensor([[0.5, 0.5], [0.0, 1.0]])
    assert misalignment(attention, torch.tensor([0.25, 0.75])) == pytest.approx(0, abs=1e-6)
    assert misalignment(attention, torch.tensor([0.5, 0.5])) == pytest.approx(math.log(4 / 3) / 2)
    assert misalignment(attention, torch.zeros(2)) == 0


def test_alignment_draws_a_hospitals_attention_to_the_consensus(samples, feature_cache):
    top = (torch.arange(GRID * GRID) < GRID * GRID / 2).float()
    request = train_attention(consensus=top / top.sum())

    def share_at_the_top(alignment):
        plan = ATTENTION.model_copy(update={"alignment": alignment, "local_epochs": 30})
        update = request.respond(Simulation(plan, feature_cache).site(samples))
        return summed(request, plan, [update])["consensus"] @ top

    assert share_at_the_top(10) > share_at_the_top(0) + 0.1


def test_a_neck_for_other_labels_is_refused():
    with pytest.raises(ConferraError, match="labels"):
        train_attention(offsets=torch.zeros(3)).module(ATTENTION)


@pytest.mark.parametrize(
    ("patients", "rare_label", "folds"),
    [
        ([10, 5, 5, 5, 5], [1, 1, 1, 1, 1], (0,)),
        ([5, 7, 5, 13, 8], [1, 1, 1, 1, 1], (0, 2)),
        ([20, 9, 9, 9, 8], [0, 1, 0, 1, 0], (0, 1)),
    ],
)
def test_the_fewest_patients_are_held_out_that_suffice(patients, rare_label, folds):
    images = torch.tensor([[9, rare] for rare in rare_label])
    assert folds_to_hold_out(torch.tensor(patients), images, "patients") == folds


@pytest.mark.parametrize("patients", [[0, 0, 0, 0, 0], [5, 5, 0, 0, 0]])
def test_too_few_patients_are_an_error_before_any_training(patients):
    with pytest.raises(ConferraError, match=f"have {sum(patients)} patients with boxes"):
        folds_to_hold_out(torch.tensor(patients), torch.ones(5, 2), "patients with boxes")


def test_boxes_are_not_matched_once_too_few_patients_with_boxes_are_left(train_detector):
    strategy, memory = DetectorStrategy(DETECTOR), NeckMemory(neck=train_detector.neck, held_out=(0, 2))
    step = strategy.farewell(Step(1, MatchBoxes(neck=memory.neck, held_out=(0, 2)), {}, memory))
    assert isinstance(step.request, CountPatients)
    with pytest.raises(ConferraError, match="held-out patients with boxes"):
        strategy.advance(step, Patients(by_fold=torch.tensor([2, 9, 2, 9, 9])))


def test_a_detector_run_survives_being_stored_and_ends_with_the_threshold_that_it_reports(
    synthetic_folder, feature_cache, monkeypatch
):
    advance = DetectorStrategy.advance

    def after_a_restart(strategy, step, total):
        memory = NeckMemory.from_tensors(step.memory.tensors())
        request = type(step.request).from_tensors(step.request.tensors())
        return advance(strategy, replace(step, memory=memory, request=request), total)

    monkeypatch.setattr(DetectorStrategy, "advance", after_a_restart)
    found = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples
    ill, well = ([sample for sample in found if bool(sample.boxes) == wanted] for wanted in (True, False))
    folds = [0] * 5 + [3] * 5 + [1] * 10 + [0] * 5 + [1] * 5
    share = [
        replace(sample, patient=str(index), fold=fold)
        for index, (sample, fold) in enumerate(zip(ill[:20] + well[:10], folds, strict=True))
    ]
    simulation = Simulation(DETECTOR.model_copy(update={"rounds": 1}), feature_cache)
    bundle = simulation.train([share])
    evidence = bundle.card.detection
    assert (evidence.patients, evidence.true_boxes, bundle.card.evidence.patients) == (15, 10, 15)
    assert bundle.weights.backbone["neck.threshold"] == pytest.approx(evidence.threshold)
    assert simulation.test_boxes(bundle, ill[:1]).keys() == {
        "box_precision",
        "box_recall",
        "box_f1",
        "box_map",
    }
    assert simulation.test_boxes(bundle, well[:1]) == {}
