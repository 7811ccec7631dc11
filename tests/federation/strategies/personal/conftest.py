from dataclasses import replace

import pytest

from federation.data.tasks import built_in_task
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation

TASK = built_in_task("xray-pneumonia")


class Recorded(Simulation):
    """Remembers every exchange that hospitals worked on, and stores each step as the portal does."""

    def run(self, shares):
        self.exchanges = []
        return super().run(shares)

    def answers(self, exchange):
        if exchange.call.needs_images:
            self.exchanges.append(exchange)
            for part in (exchange.step.request, exchange.step.memory):
                assert type(part).from_tensors(part.tensors()).tensors().keys() == part.tensors().keys()
        return super().answers(exchange)

    def asked(self, name):
        return [exchange for exchange in self.exchanges if exchange.question.name == name]


@pytest.fixture(scope="session")
def simulation_of(feature_cache):
    def simulation(**settings):
        small = {"architecture": "edge", "pixels": 32, "rounds": 1, "batch_size": 32}
        return Recorded(RunPlan(task=TASK, **small | settings), feature_cache)

    return simulation


@pytest.fixture(scope="session")
def hospitals_of(synthetic_folder, feature_cache):
    """Each is given as (held-out normal, held-out ill, training normal, training ill) patients."""
    samples = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples

    def hospitals(*sizes):
        left = [[sample for sample in samples if sample.entry.label == label] for label in (0, 1)]
        return [
            [
                replace(sample := left[cell % 2].pop(), fold=cell // 2, patient=sample.picture)
                for cell, patients in enumerate(size)
                for _ in range(patients)
            ]
            for size in sizes
        ]

    return hospitals
