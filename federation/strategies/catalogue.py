"""Strategies and phases by name. A node runs only what is listed here, never code that it was sent."""

from federation.plan import RunPlan, StrategyName
from federation.strategies.analytic import Analytic, Moments
from federation.strategies.assessment import Evaluate
from federation.strategies.base import Request, Strategy
from federation.strategies.calibration import ChooseTemperature, TryMatrices
from federation.strategies.census import Census
from federation.strategies.fedavg import FedAvg, Train
from federation.strategies.fedprox import FedProx, ProximalTrain

_STRATEGIES: dict[StrategyName, type[Strategy]] = {
    StrategyName.ANALYTIC: Analytic,
    StrategyName.FEDAVG: FedAvg,
    StrategyName.FEDPROX: FedProx,
}

_REQUESTS: tuple[type[Request], ...] = (
    Census,
    Moments,
    ChooseTemperature,
    TryMatrices,
    Evaluate,
    Train,
    ProximalTrain,
)
PHASES = {request.name: request for request in _REQUESTS}


def strategy_for(plan: RunPlan) -> Strategy:
    return _STRATEGIES[plan.strategy](plan)
