from dataclasses import replace

import pytest
import torch

from federation.data.splits import HELD_OUT
from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.models.network import Head, Spread
from federation.models.pretrained import pretrained_weights
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.rounds import Total
from federation.simulation import Simulation, share_out
from federation.strategies.base import Memory, Step
from federation.strategies.census import Census
from federation.strategies.gradient.fedavg import Changes, averaged, has_converged
from federation.strategies.gradient.fedprox import ProximalTrain

TASK = built_in_task("xray-pneumonia")
HEAD = Head(
    spread=Spread(mean=torch.zeros(1), deviation=torch.ones(1)), weight=torch.ones(1, 1), bias=torch.zeros(1)
)


def changes(images, change):
    moved = torch.tensor(change) * images
    return Changes(
        images=torch.tensor(images),
        backbone={"w": moved},
        weight=moved[None, :1].clone(),
        bias=moved[1:].clone(),
    )


def test_the_average_weighs_hospitals_by_their_images_and_leaves_buffers_alone():
    backbone = {"w": torch.tensor([1.0, 1.0]), "batches_seen": torch.tensor(7)}
    total = Total(changes(0, [0.0, 0.0]))
    total.add(changes(1, [4.0, 0.0]).tensors())
    total.add(changes(3, [0.0, -4.0]).tensors())
    step = averaged(Step(1, Census(), backbone, Memory(head=HEAD)), total.message())
    assert step.backbone["w"].tolist() == [2, -2]
    assert (step.head.weight.item(), step.head.bias.item()) == (2, -3)
    assert step.backbone["batches_seen"] is backbone["batches_seen"]


def test_divergence_is_an_error_and_never_a_model():
    step = Step(1, Census(), {"w": torch.tensor([3e38, 0])}, Memory(head=HEAD))
    with pytest.raises(ConferraError, match="diverged"):
        averaged(step, changes(1, [3e38, 0.0]))


def test_the_proximal_penalty_is_half_mu_times_the_squared_distance():
    request = ProximalTrain(round=1, head=HEAD, class_weights=torch.ones(2), images=1)
    now = torch.tensor([4.0, 5.0], requires_grad=True)
    penalty = request.penalty(RunPlan(task=TASK, proximal_mu=0.5), [now], [torch.ones(2)])
    penalty.backward()
    assert penalty.item() == 0.25 * 25
    assert now.grad.tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("losses", "patience", "converged"),
    [
        ((3, 2, 1), 1, False),
        ((3, 1, 2), 1, True),
        ((3, 1, 2), 2, False),
        ((1, 2, 1.5), 2, True),
        ((1, 9), None, False),
    ],
)
def test_convergence(losses, patience, converged):
    assert has_converged(losses, patience) is converged


@pytest.fixture(scope="module")
def samples(synthetic_folder, feature_cache):
    return read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples[::2]


@pytest.mark.parametrize(("strategy", "warm_start"), [("fedavg", False), ("fedprox", True)])
def test_gradient_rounds_learn_and_end_in_a_calibrated_model(samples, feature_cache, strategy, warm_start):
    small = {"architecture": "mobilenet", "pixels": 96, "rounds": 2, "batch_size": 8}
    plan = RunPlan(task=TASK, strategy=strategy, warm_start=warm_start, **small)
    lines = []
    # Every fourth patient is held out, to be sure of the ten that calibration needs.
    samples = [replace(sample, fold=index % 4) for index, sample in enumerate(samples)]
    bundle = Simulation(plan, feature_cache, report=lines.append).train(share_out(samples, 3, None, 0))
    before = pretrained_weights(plan.architecture)
    moved = {
        name for name, tensor in bundle.weights.backbone.items() if not torch.equal(tensor, before[name])
    }
    assert moved
    assert not any("running_" in name for name in moved)
    assert bundle.card.evidence.accuracy > 0.8
    assert bundle.card.evidence.patients == sum(sample.fold in HELD_OUT for sample in samples)
    assert lines[0].startswith("Round 0" if warm_start else "Round 1")
