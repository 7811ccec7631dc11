import pytest

from federation.calls import Stage
from federation.data.tasks import built_in_task
from federation.methods import StrategyName
from federation.node.description import items_of
from federation.node.samples import read_folder
from federation.node.sizes import sizes_of
from federation.plan import RunPlan
from federation.progress import no_progress
from federation.simulation import Simulation, share_out
from federation.trials.scoring import mean_figures
from tests.federation.strategies.quick import quick

TASK = built_in_task("ct-tumour-boxes")


class Watched(Simulation):
    def answer(self, exchange, hospital):
        self.sent.add((exchange.question.name, exchange.call.stage is Stage.PLAIN))
        return super().answer(exchange, hospital)


@pytest.mark.parametrize("strategy", list(map(str, StrategyName)))
def test_a_strategy_learns_under_masks(synthetic_folder, feature_cache, strategy):
    samples = read_folder(synthetic_folder(TASK.name), TASK, feature_cache, no_progress).samples
    simulation = Watched(RunPlan(task=TASK, **quick(strategy)), feature_cache)
    simulation.sent = set()
    result = simulation.run(share_out(samples, 3, skew=None, seed=0))
    assert simulation.plan.secure_aggregation
    items = items_of(simulation.plan, sizes_of(simulation.plan))
    assert simulation.sent <= {(phase, item.readable) for item in items for phase in item.phases}
    for bundle in [result.shared] if result.shared else result.personal.values():
        assert mean_figures(simulation.test(bundle, samples))["auc"] > 0.7
