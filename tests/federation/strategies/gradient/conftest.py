from dataclasses import replace

import pytest
import torch

from federation.data.tasks import built_in_task
from federation.models.network import Head, Spread
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation
from federation.strategies.base import FeatureSums, Step
from federation.strategies.census import Census, Counts

TASK = built_in_task("xray-pneumonia")


@pytest.fixture(scope="session")
def patients(synthetic_folder, feature_cache):
    """So many of each label, with one image each, dealt to the folds that are trained on."""
    drawn = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples

    def pick(*counts, folds=(1, 2, 3, 4)):
        by_label = (
            [s for s in drawn if s.entry.label == label][:count] for label, count in enumerate(counts)
        )
        chosen = [sample for samples in by_label for sample in samples]
        assert len(chosen) == sum(counts)
        return [replace(s, patient=str(at), fold=folds[at % len(folds)]) for at, s in enumerate(chosen)]

    return pick


@pytest.fixture
def site_of(feature_cache):
    """One batch holds all images, so a round is a single step of Adam: the sign of the gradient."""
    simulations = []

    def site(samples, **options):
        small = {"architecture": "mobilenet", "pixels": 32, "batch_size": 512, "learning_rate": 1e-4}
        simulations.append(Simulation(RunPlan(task=TASK, **small | options), feature_cache))
        return simulations[-1].site(samples)

    return site


@pytest.fixture
def step_of():
    """The hub's state as a round opens, in a federation of four hospitals with even labels."""

    def step(strategy, site=None, round=1):
        backbone = (
            site.backbone.module.state_dict() if site else {"w": torch.ones(2), "seen": torch.tensor(7)}
        )
        width = site.backbone.module.architecture.head_features if site else 1
        weight = torch.randn(2, width, generator=torch.Generator().manual_seed(0)) / width
        counts = Counts.of(strategy.plan, [])
        even = {"images": torch.full((5, 2), 10), "patients": torch.tensor(100), "hospitals": torch.tensor(4)}
        ones = torch.ones(5, width)
        memory = strategy.memory(
            cohort=counts.model_copy(update=even).cohort(strategy.plan),
            features=FeatureSums(images=ones[:, :1], sums=ones, squares=2 * ones),
            head=Head(spread=Spread(mean=0 * ones[0], deviation=ones[0]), weight=weight, bias=torch.zeros(2)),
        )
        return strategy.open_round(Step(round, Census(), dict(backbone), memory))

    return step
