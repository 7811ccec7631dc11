"""Strategies and phases by name. A node runs only what is listed here, never code that it was sent."""

from federation.plan import RunPlan, StrategyName
from federation.privacy.roll_call import CompareReleases, CountNewcomers
from federation.strategies.analytic import Analytic, Moments
from federation.strategies.assessment import Evaluate
from federation.strategies.base import Question, Strategy
from federation.strategies.calibration import ChooseTemperature, TryMatrices
from federation.strategies.census import Census
from federation.strategies.fedavg import FedAvg, Train
from federation.strategies.fedprox import FedProx, ProximalTrain
from federation.strategies.private.strategy import PRIVATE_REQUESTS, Private
from federation.strategies.robust import Krum, KrumTrain, Median, MedianTrain, TrimmedMean, TrimmedTrain

_STRATEGIES: dict[StrategyName, type[Strategy]] = {
    StrategyName.ANALYTIC: Analytic,
    StrategyName.FEDAVG: FedAvg,
    StrategyName.FEDPROX: FedProx,
    StrategyName.MEDIAN: Median,
    StrategyName.TRIMMED_MEAN: TrimmedMean,
    StrategyName.KRUM: Krum,
}

_QUESTIONS: tuple[type[Question], ...] = (
    CountNewcomers,
    CompareReleases,
    Census,
    Moments,
    ChooseTemperature,
    TryMatrices,
    Evaluate,
    Train,
    ProximalTrain,
    MedianTrain,
    TrimmedTrain,
    KrumTrain,
    *PRIVATE_REQUESTS,
)
PHASES = {question.name: question for question in _QUESTIONS}


def strategy_for(plan: RunPlan) -> Strategy:
    return (_STRATEGIES[plan.strategy] if plan.epsilon is None else Private)(plan)
