"""One patient's clinical variables. They are patient data: no log, audit entry or error may repeat one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from federation.data.variables import AGE, OLDEST, Values, Variable
from federation.errors import ConferraError
from federation.models.opinion import Opinion
from federation.plan import RunPlan

CONTRIBUTIONS_EXPLAINED = (
    "Each factor compares this patient with the average training patient, and the named label with the next "
    "likeliest. It is an association, not a cause."
)


@dataclass(frozen=True)
class Given:
    """A variable that the model reads, as it is shown."""

    name: str
    title: str
    #: With its unit. None if it was not given.
    value: str | None
    #: To the log-odds of `label` against its closest rival.
    contribution: float | None = None
    label: str | None = None

    @property
    def effect(self) -> str | None:
        # A missing value is read as the average, so its contribution of nothing says nothing about it.
        if self.contribution is None or self.value is None:
            return None
        factor = math.exp(min(abs(self.contribution), math.log(1000)))
        size = "over 100" if factor > 100 else f"{factor:.{int(factor < 10)}f}"
        if size == "1.0":
            return "makes little difference"
        return f"{'multiplies' if self.contribution > 0 else 'divides'} the odds of {self.label} by {size}"

    @property
    def words(self) -> str:
        return f"{self.title}: {self.value or 'not given'}{f' ({self.effect})' if self.effect else ''}."


def asked_by(plan: RunPlan) -> tuple[Variable, ...]:
    return plan.task.variables if plan.uses_variables else ()


def checked(plan: RunPlan, written: Mapping[str, object]) -> dict[str, float | str]:
    """As they are stored and read. What the model would not read is refused, so that it is never kept."""
    variables = {variable.name: variable for variable in asked_by(plan)}
    if written and not variables:
        raise ConferraError("This model reads no clinical variables, so give none.")
    if written.keys() - variables.keys():
        raise ConferraError(f"This model reads only these clinical variables: {', '.join(variables)}.")
    parsed = {
        name: variables[name].parse("" if cell is None else str(cell)) for name, cell in written.items()
    }
    return {name: value for name, value in parsed.items() if value is not None}


def shown(plan: RunPlan, values: Values, opinion: Opinion) -> list[Given]:
    contributions, label = opinion.contributions or {}, opinion.explained_label
    return [
        Given(each.name, each.title, _text(each, values.get(each.name)), contributions.get(each.name), label)
        for each in asked_by(plan)
    ]


def _text(variable: Variable, value: float | str | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    is_capped = (variable.name, variable.unit, value) == (AGE.name, AGE.unit, OLDEST)
    return f"{value:g} {variable.unit}{' or over' * is_capped}".strip()
