import pytest
from pydantic import ValidationError

from federation.data.tasks import built_in_task
from federation.methods import METHODS, StrategyName
from federation.plan import Recipe, RunPlan
from federation.strategies.catalogue import STRATEGIES


def plan(task="xray-tuberculosis", **settings):
    return RunPlan(task=built_in_task(task), **settings)


def test_every_strategy_is_described_and_built():
    assert METHODS.keys() == STRATEGIES.keys() == set(StrategyName)
    assert {option for method in METHODS.values() for option in method.options} <= Recipe.model_fields.keys()


def test_defaults_follow_the_strategy_unless_they_are_given():
    assert (plan(strategy="fedavg").architecture, plan(strategy="fedavg").rounds) == ("dinov2-s", 5)
    assert plan(strategy="hflm").architectures == ("resnet18", "vgg16")
    assert (plan(strategy="knn").reads, plan(strategy="knn", reads="deep").reads) == ("edges", "deep")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"strategy": "fedma", "architecture": "dinov2-s"}, "fedma works with the architectures"),
        ({"strategy": "hybrid", "architecture": "dinov2-s"}, "fedma works with the architectures"),
        ({"strategy": "hybrid", "hybrid_of": ["fedavg", "knn"]}, "A hybrid can mix"),
        ({"strategy": "fedbn", "architecture": "vgg16"}, "fedbn works with the architectures"),
        ({"strategy": "detector"}, "cannot train a one-label task"),
        ({"strategy": "moon", "task": "xray-findings"}, "These can: analytic, fedavg"),
        ({"strategy": "fedavg", "task": "xray-findings", "patience": 2}, "rules out patience"),
        ({"strategy": "svm", "fine_tune_epochs": 1}, "cannot be fine-tuned"),
        ({"reads": "edges"}, "analytic reads deep"),
        ({"epsilon": 8, "augment": True}, "Differential privacy rules out augment"),
        ({"epsilon": 8, "fine_tune_epochs": 1}, "Differential privacy rules out"),
    ],
)
def test_a_combination_that_cannot_work_is_refused_with_the_reason(settings, reason):
    with pytest.raises(ValidationError, match=reason):
        plan(**settings)


@pytest.mark.parametrize(
    ("settings", "needs_consent"),
    [
        ({"strategy": "hybrid"}, True),
        ({"strategy": "hybrid", "hybrid_of": ["fedprox", "fedavg-plus"]}, False),
        ({"strategy": "fedproto"}, True),
        ({"fine_tune_epochs": 1}, True),
        ({"strategy": "svm"}, False),
    ],
)
def test_a_run_that_shows_the_hub_one_hospital_says_so(settings, needs_consent):
    assert bool(plan(**settings).why_unmasked) == needs_consent
