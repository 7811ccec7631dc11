from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from federation.data.tasks import built_in_task
from federation.errors import ConferraError
from federation.node.samples import read_folder
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from federation.strategies import analytic
from federation.strategies.ridge import RIDGE_STRENGTHS

PLAN = RunPlan(task=built_in_task("ct-lung"), architecture="edge")


@pytest.fixture(scope="module")
def samples(synthetic_folder, feature_cache):
    everyone = read_folder(synthetic_folder("ct-lung"), PLAN.task, feature_cache, no_progress).samples
    benign = [sample for sample in everyone if sample.entry.label == 1]
    # Unequal labels, so that the class weights matter.
    return [sample for sample in everyone if sample not in benign[15:]]


@pytest.fixture(scope="module")
def pooled(samples, feature_cache):
    return Simulation(PLAN, feature_cache).train([samples])


@settings(max_examples=4)
@given(hospitals=st.integers(3, 30), skew=st.sampled_from([0.01, 0.3, None]), seed=st.integers(0, 99))
def test_any_split_gives_the_pooled_model(samples, pooled, feature_cache, hospitals, skew, seed):
    split = Simulation(PLAN, feature_cache).train(share_out(samples, hospitals, skew, seed))
    torch.testing.assert_close(split.weights.head.weight, pooled.weights.head.weight, atol=2e-4, rtol=0)
    torch.testing.assert_close(split.weights.head.bias, pooled.weights.head.bias, atol=2e-3, rtol=0)
    assert pooled.weights.head.weight.abs().max() > 0.005
    assert split.card.evidence.confusion == pooled.card.evidence.confusion
    assert split.card.cohort.hospitals == hospitals


def test_the_solve_is_scikit_learns_weighted_ridge():
    random = np.random.default_rng(0)
    features, labels, weights = (
        random.normal(size=(40, 6)),
        random.integers(3, size=40),
        random.uniform(1, 3, 40),
    )
    design, targets = np.c_[features, np.ones(40)], np.eye(3)[labels]
    gram, cross = (design.T * weights) @ design, (design.T * weights) @ targets
    solved = analytic.ridge(torch.tensor(gram[np.triu_indices(7)]), torch.tensor(cross))
    for strength, solution in zip(RIDGE_STRENGTHS, solved, strict=True):
        reference = Ridge(alpha=strength * weights.sum()).fit(features, targets, sample_weight=weights)
        np.testing.assert_allclose(solution, np.c_[reference.coef_, reference.intercept_], atol=1e-5)


def test_held_out_figures_are_at_chance_when_labels_mean_nothing(samples, feature_cache):
    """With 664 features a head fits any labels of the patients that it has seen."""
    random = np.random.default_rng(0)
    shuffled = [relabelled(sample, int(random.integers(3))) for sample in samples]
    card = Simulation(PLAN, feature_cache).train([shuffled]).card
    assert card.evidence.accuracy < 0.55
    assert card.decision.verdict_from == (None, None, None)


def relabelled(sample, label):
    return replace(sample, entry=replace(sample.entry, label=label))


@pytest.mark.parametrize("patients", [0, 4, 9])
def test_a_label_too_rare_to_be_both_learnt_and_tested_fails_the_run(samples, feature_cache, patients):
    beyond = [sample for sample in samples if sample.entry.label == 1][patients:]
    with pytest.raises(ConferraError, match="Too few patients are labelled benign"):
        Simulation(PLAN, feature_cache).train([[sample for sample in samples if sample not in beyond]])


def test_small_unmasked_hospitals_do_not_put_each_label_in_a_fold_of_its_own(synthetic_folder, feature_cache):
    everyone = read_folder(synthetic_folder("ct-lung"), PLAN.task, feature_cache, no_progress).samples
    plan = PLAN.model_copy(update={"secure_aggregation": False})
    card = Simulation(plan, feature_cache).train(share_out(everyone, 5, None, 0)).card
    assert card.cohort.images == 120
    assert card.evidence.accuracy > 0.6


def test_a_model_version_holds_no_second_moments(pooled):
    features = len(pooled.weights.gate.mean)
    beyond_backbone = [t for name, t in pooled.weights.tensors().items() if not name.startswith("backbone/")]
    assert sum(tensor.numel() for tensor in beyond_backbone) < 8 * features
