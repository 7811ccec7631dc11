"""Strategies and phases by name. A node runs only what is listed here, never code that it was sent."""

from collections.abc import Sequence

from federation.data.tasks import TaskKind
from federation.methods import StrategyName
from federation.models.architectures import ARCHITECTURES
from federation.models.card import Card
from federation.plan import RunPlan
from federation.privacy.roll_call import CompareReleases, CountNewcomers
from federation.strategies.analytic import Analytic, Moments
from federation.strategies.assessment import Evaluate
from federation.strategies.base import Question, Strategy
from federation.strategies.calibration import ChooseTemperature, TryMatrices
from federation.strategies.census import Census
from federation.strategies.classical import catalogue as classical
from federation.strategies.cross_validation import CrossValidated
from federation.strategies.evidence import comparison
from federation.strategies.findings.counting import CountFindings
from federation.strategies.findings.each import EachFinding
from federation.strategies.findings.joint import FindingsTrain, HeldOutRidge, JointFindings
from federation.strategies.gradient import catalogue as gradient
from federation.strategies.gradient.compressed import Compressed
from federation.strategies.personal import catalogue as personal
from federation.strategies.personal.ending import Personalised
from federation.strategies.private.strategy import PRIVATE_REQUESTS, Private
from federation.strategies.quantised import Quantised
from federation.strategies.screening import catalogue as screening

_FAMILIES = (gradient, personal, classical, screening)
STRATEGIES: dict[StrategyName, type[Strategy]] = {StrategyName.ANALYTIC: Analytic} | {
    name: strategy for family in _FAMILIES for name, strategy in family.STRATEGIES.items()
}

_QUESTIONS: tuple[type[Question], ...] = (
    CountNewcomers,
    CompareReleases,
    Census,
    Moments,
    ChooseTemperature,
    TryMatrices,
    Evaluate,
    CountFindings,
    FindingsTrain,
    *PRIVATE_REQUESTS,
    *comparison.REQUESTS,
    *(request for family in _FAMILIES for request in family.REQUESTS),
)
PHASES = {question.name: question for question in _QUESTIONS}


def strategy_for(plan: RunPlan, rivals: Sequence[Card] = ()) -> Strategy:
    """`rivals` are earlier versions of the task, which the new one is compared with."""
    if plan.epsilon is not None:
        return Private(plan)
    strategy = _shared(plan, rivals)
    if plan.is_compressed:
        strategy = Compressed(strategy)
    if ARCHITECTURES[plan.architecture].is_int8:
        strategy = Quantised(strategy)
    return Personalised(strategy) if plan.is_personal else strategy


def _shared(plan: RunPlan, rivals: Sequence[Card]) -> Strategy:
    if plan.task.kind is not TaskKind.SEVERAL_LABELS:
        strategy = STRATEGIES[plan.strategy](plan)
        return _compared(CrossValidated(strategy) if plan.repeats_for_each_fold else strategy, rivals)
    if "rounds" not in plan.method.options:
        return EachFinding(plan, rivals, _shared)
    return JointFindings(
        plan, EachFinding(plan, (), _held_out_ridge), EachFinding(plan, rivals, _held_out_ridge)
    )


def _held_out_ridge(plan: RunPlan, rivals: Sequence[Card]) -> Strategy:
    return _compared(HeldOutRidge(plan), rivals)


def _compared(strategy: Strategy, rivals: Sequence[Card]) -> Strategy:
    return comparison.Compared(strategy, [card.scores_key for card in rivals if card.scores_key])
