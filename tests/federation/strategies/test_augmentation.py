import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from federation.data.tasks import built_in_task
from federation.node.samples import read_folder
from federation.node.site import labels_of
from federation.plan import INPUT_SIZE, RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from federation.strategies.analytic import Moments
from federation.strategies.augmentation import LEAST_SIDE, SecondViews, second_view
from federation.strategies.census import Census, class_weights, head_spread
from federation.strategies.ridge import ridge

PLAN = RunPlan(task=built_in_task("ct-lung"), architecture="edge", pixels=64, augment=True)


@pytest.fixture(scope="module")
def samples(synthetic_folder, feature_cache):
    # Unequal labels, so that the class weights matter.
    return read_folder(synthetic_folder("ct-lung"), PLAN.task, feature_cache, no_progress).samples[15:]


def moments_of(site):
    census = Census().respond(site)
    cohort, spread = census.counts.cohort(site.plan), head_spread(site.plan, census.features)
    request = Moments(spread=spread, class_weights=class_weights(cohort), images=cohort.images)
    return request, request.respond(site)


def test_views_differ_by_picture_alone_and_keep_most_of_it():
    ramp = torch.linspace(0, 1, INPUT_SIZE).expand(3, INPUT_SIZE, -1)
    views = [second_view(ramp, str(picture)) for picture in range(20)]
    assert views[3].equal(second_view(ramp, "3"))
    rises = [float(view[0, 0, -1] - view[0, 0, 0]) for view in views]
    assert len(set(rises)) == len(views)
    assert min(rises) < 0 < max(rises)
    assert all(LEAST_SIDE**2 < abs(rise) <= 1 for rise in rises)


def test_the_sums_solve_to_the_ridge_on_images_and_views_together(samples, feature_cache):
    site = Simulation(PLAN, feature_cache).site(samples)
    request, total = moments_of(site)
    plain, second = site.inputs(samples), SecondViews.of(site).inputs(samples)
    assert (plain - second).abs().amax(1).min() > 0.01

    labels = labels_of(samples).repeat(2)
    weights = request.class_weights[labels].numpy()
    rows = request.spread.standardise(torch.cat([plain, second])).double()
    reference = Ridge(alpha=weights.sum()).fit(rows, np.eye(3)[labels], sample_weight=weights)
    solved = ridge(total.gram.sum(0), total.cross.sum(0), [1])[0]
    np.testing.assert_allclose(solved, np.c_[reference.coef_, reference.intercept_], atol=1e-4)
    assert total.counts.images.sum() == len(samples)


def test_a_masked_split_gives_the_pooled_model(samples, feature_cache):
    pooled = Simulation(PLAN, feature_cache).train([samples])
    split = Simulation(PLAN, feature_cache).train(share_out(samples, 3, 0.3, 0))
    assert split.card.plan.secure_aggregation
    torch.testing.assert_close(split.weights.head.weight, pooled.weights.head.weight, atol=2e-4, rtol=0)


def test_the_warm_start_of_another_strategy_takes_no_views(samples, feature_cache):
    plans = [PLAN.model_copy(update=change) for change in ({"strategy": "fedavg"}, {"augment": False})]
    warm, plain = (moments_of(Simulation(plan, feature_cache).site(samples))[1] for plan in plans)
    torch.testing.assert_close(warm.gram, plain.gram)
