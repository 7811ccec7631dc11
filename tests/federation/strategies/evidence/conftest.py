"""Patients who are only feature vectors, so that whole runs take no images."""

from pathlib import Path

import pytest
import torch

from federation.data.folders import Entry
from federation.data.tasks import built_in_task
from federation.models.architectures import ARCHITECTURES
from federation.node.cache import Cache
from federation.node.samples import Sample
from federation.plan import RunPlan
from federation.simulation import Simulation

PLAN = RunPlan(task=built_in_task("xray-tuberculosis"), architecture="mobilenet")


@pytest.fixture(scope="module")
def patients():
    """Every third is female, and only four are old. The label shows less in women."""
    return [
        Sample(
            Entry(Path(), label=at // 10 % 2),
            *(f"picture-{at}", f"patient-{at}", at % 5, True, False, False),
            values={"sex": "male" if at % 3 else "female", "age": 90.0 if at < 4 else 30.0},
        )
        for at in range(420)
    ]


@pytest.fixture(scope="module")
def simulation(patients, tmp_path_factory):
    """Makes federations that remember no earlier run, but share the scores that nodes keep."""
    cache, random = Cache(tmp_path_factory.mktemp("cache") / "cache"), torch.Generator().manual_seed(0)
    features = torch.randn(len(patients), ARCHITECTURES[PLAN.architecture].features, generator=random)
    for row, each in zip(features, patients, strict=True):
        row[:40] += each.entry.label * (0.7 if each.values["sex"] == "male" else 0.25)
    key = Simulation(PLAN, cache).site([]).backbone.cache_key
    cache.add_features([each.picture for each in patients], key, features.numpy())
    return lambda: Simulation(PLAN, cache)
