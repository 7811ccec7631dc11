"""A node's own account of differential privacy, for each task. Runs add up; within one, shares of it do."""

from typing import TYPE_CHECKING, NamedTuple

from federation.data.splits import HELD_OUT
from federation.plan import RunPlan
from federation.privacy.ledger import Entry, Ledger
from federation.protocol import Permissions, Problem, RefusalError

if TYPE_CHECKING:
    from federation.strategies.base import Request

_ROUNDING = 1 + 1e-9


class Shares(NamedTuple):
    """Of a run's budget. A patient is either trained on or held out, so each group has the whole of it."""

    trained: float = 0
    held_out: float = 0

    def of_fold(self, fold: int) -> float:
        return self.held_out if fold in HELD_OUT else self.trained

    def plus(self, other: "Shares") -> "Shares":
        return Shares(self.trained + other.trained, self.held_out + other.held_out)


class Spending(Entry):
    """One run's."""

    epsilon: float
    delta: float
    #: The share of the run's budget in totals that the hub could read.
    read: Shares = Shares()
    #: The last update: its session, its share, and whether that is counted above.
    session: int = 0
    share: Shares = Shares()
    counted: bool = False


def spent(ledger: Ledger, task: str, but: int | None = None) -> tuple[float, float]:
    """Epsilon and delta. A run counts in full from its first update."""
    runs = [run for number, run in ledger.all(Spending, task).items() if number != but]
    return sum(run.epsilon for run in runs), sum(run.delta for run in runs)


class Budget:
    def __init__(self, ledger: Ledger, plan: RunPlan, run: int) -> None:
        self._ledger, self._plan, self._key = ledger, plan, (plan.task.name, run)

    def check(self, permissions: Permissions) -> None:
        plan, task = self._plan, self._plan.task.name
        if plan.epsilon is None:
            if permissions.only_private:
                raise RefusalError(Problem.ONLY_PRIVATE, f"This node serves {task} only in private runs.")
            return
        epsilon, delta = spent(self._ledger, task, but=self._key[1])
        if (
            epsilon + plan.epsilon > permissions.epsilon * _ROUNDING
            or delta + plan.delta > permissions.delta * _ROUNDING
        ):
            raise RefusalError(
                Problem.OVER_BUDGET,
                f"The run asks for epsilon {plan.epsilon:g} and delta {plan.delta:g}, and {epsilon:g} of "
                f"{permissions.epsilon:g} and {delta:g} of {permissions.delta:g} are spent. "
                f"To raise the budget, run: conferra-node allow --task {task} --epsilon E --delta D",
            )

    def reserve(self, request: "Request", session: int) -> None:
        """Before an update is computed. One whose total is never unmasked costs nothing in the end."""
        plan, share = self._plan, request.share_of_budget(self._plan)
        if (plan.epsilon is None) != (share is None):
            raise RefusalError(Problem.UNSAFE, f"The phase {request.name} does not belong in this run.")
        if plan.epsilon is None or share is None:
            return
        run = self._ledger.get(Spending, *self._key) or Spending(epsilon=plan.epsilon, delta=plan.delta)
        if (run.epsilon, run.delta) != (plan.epsilon, plan.delta):
            raise RefusalError(Problem.UNSAFE, "The run's epsilon has changed.")
        if run.session != session:
            run.session, run.share, run.counted = session, share, False
        if not run.counted and max(run.read.plus(share)) > _ROUNDING:
            raise RefusalError(
                Problem.OVER_BUDGET, "The hub asks for more than the run's own epsilon allows."
            )
        self._ledger.put(run, *self._key)

    def note_reading(self, session: int) -> None:
        run = self._ledger.get(Spending, *self._key)
        if run and run.session == session and not run.counted:
            run.read, run.counted = run.read.plus(run.share), True
            self._ledger.put(run, *self._key)
