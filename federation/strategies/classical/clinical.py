"""Which clinical variables a model may use, and how it reads them.

A column that only a few patients set would turn its row of a Hessian into those patients' other values. So
patients are counted first, and a rare choice is trained as the commonest one. Leaving its column out would
not do: it is the intercept's less those of the other choices.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from federation.data.splits import TRAINED_ON
from federation.data.variables import Variable, encode
from federation.errors import ConferraError
from federation.messages import Message
from federation.models.lenses.projection import Projection
from federation.node.samples import Sample
from federation.node.site import Site, count_patients
from federation.plan import MIN_CELL, MIN_PATIENTS, RunPlan
from federation.strategies.base import Request

#: A masked total's rounding can leave this much variance in a number that never varies.
_ROUNDING = 1e-7


def disclosable(site: Site) -> Site:
    """Without masks the hub reads this hospital's own sums, so a value must be common here too."""
    plan = site.plan
    if plan.secure_aggregation or not plan.uses_variables:
        return site
    samples = site.in_folds(TRAINED_ON)
    values = [dict(sample.values) for sample in samples]
    for variable in plan.task.variables:
        for each, stand_in in zip(values, _common(variable, samples), strict=True):
            if stand_in is None:
                each.pop(variable.name, None)
            else:
                each[variable.name] = stand_in
    return replace(site, samples=[replace(s, values=each) for s, each in zip(samples, values, strict=True)])


def _common(variable: Variable, samples: Sequence[Sample]) -> list[float | str | None]:
    """Each sample's value. A rare choice, or lack of one, becomes the commonest; a rare number is missing."""
    values = [sample.values.get(variable.name) for sample in samples]
    if not variable.choices:
        known = count_patients([sample for sample in samples if variable.name in sample.values])
        return values if known >= MIN_CELL else [None] * len(values)
    patients = {
        choice: count_patients([s for s, value in zip(samples, values, strict=True) if value == choice])
        for choice in dict.fromkeys(values)
    }
    commonest = max(patients, key=patients.__getitem__, default=None)
    return [value if patients[value] >= MIN_CELL else commonest for value in values]


class VariableSums(Message):
    #: For each variable in turn, the patients with each choice (or with a number), then those with none.
    patients: Tensor
    #: Variable x (images, sum, sum of squares) of the encoded numbers.
    numbers: Tensor


class SumVariables(Request):
    """Asked twice: first only to count, then to sum the numbers that enough patients have."""

    name = "variables"
    activity = "Counting clinical variables"

    numbers: tuple[str, ...] = ()

    def respond(self, site: Site) -> VariableSums:
        samples, update = disclosable(site).in_folds(TRAINED_ON), self.blank(site.plan)
        patients: list[int] = []
        for row, variable in zip(update.numbers, site.plan.task.variables, strict=True):
            known = [sample for sample in samples if variable.name in sample.values]
            groups = [[s for s in known if s.values[variable.name] == choice] for choice in variable.choices]
            patients += map(count_patients, groups or [known])
            patients.append(count_patients([s for s in samples if variable.name not in s.values]))
            if variable.name in self.numbers and not variable.choices:
                values = torch.tensor([encode([variable], s.values)[0] for s in known], dtype=torch.float64)
                row += (values[:, None] ** torch.arange(3)).sum(0)
        return update.model_copy(update={"patients": torch.tensor(patients)})

    def blank(self, plan: RunPlan) -> VariableSums:
        variables = plan.task.variables
        return VariableSums(
            patients=torch.zeros(sum(_levels(variables)), dtype=torch.int64),
            numbers=torch.zeros(len(variables), 3).double(),
        )


def common_numbers(variables: Sequence[Variable], total: VariableSums) -> tuple[str, ...]:
    counts = zip(variables, total.patients.split(_levels(variables)), strict=True)
    return tuple(each.name for each, patients in counts if not each.choices and patients[0] >= MIN_PATIENTS)


class Coding(NamedTuple):
    """From encoded variables to columns in which zero is the average patient."""

    #: Taken off the encoded variables before either of the maps.
    average: Tensor
    training: Projection
    #: A matrix for opinions, where a rare choice counts as missing, and whatever is missing as the average.
    final: Tensor
    #: Of each encoded number among the training images, and 1 for the flags.
    deviation: Tensor


def coding(variables: Sequence[Variable], total: VariableSums) -> Coding:
    parts = [
        _choice(patients) if variable.choices else _number(*sums.tolist())
        for variable, patients, sums in zip(
            variables, total.patients.split(_levels(variables)), total.numbers, strict=True
        )
    ]
    training = Projection(
        matrix=torch.block_diag(*(part.training.matrix for part in parts)),
        offset=torch.cat([part.training.offset for part in parts]),
    )
    if not len(training.offset):
        raise ConferraError(
            f"No clinical variable can be used. A number must be known for {MIN_PATIENTS} training patients "
            f"and vary, and a choice needs {MIN_PATIENTS} in each of two groups. Add these columns to the "
            f"hospitals' labels.csv: {', '.join(variable.name for variable in variables)}."
        )
    average = torch.cat([part.average for part in parts])
    deviation = torch.cat([part.deviation for part in parts])
    return Coding(average, training, torch.block_diag(*(part.final for part in parts)), deviation)


def _number(images: float, total: float, squares: float) -> Coding:
    mean = total / max(images, 1)
    variance = squares / max(images, 1) - mean**2
    scale = torch.tensor([variance**-0.5] if variance > _ROUNDING else [])
    # The second row turns the flag for a missing number into the mean.
    matrix = torch.stack([scale, mean * scale])
    training = Projection(matrix=matrix, offset=torch.zeros_like(scale))
    deviation = torch.tensor([variance**0.5 if len(scale) else 1.0, 1.0])
    return Coding(torch.tensor([mean, 0]), training, matrix, deviation)


def _choice(patients: Tensor) -> Coding:
    common = patients[:-1] >= MIN_PATIENTS
    common &= common.sum() > 1
    shares = patients[:-1][common] / patients[:-1][common].sum()
    final = (torch.eye(len(common))[:, common] - shares) * common[:, None]
    commonest = final[patients[:-1].argmax()]
    missing = commonest * (patients[-1] < MIN_PATIENTS)
    training = Projection(matrix=torch.where(common[:, None], final, commonest) - missing, offset=missing)
    return Coding(torch.zeros(len(common)), training, final, torch.ones(len(common)))


def _levels(variables: Sequence[Variable]) -> list[int]:
    return [max(len(variable.choices), 1) + 1 for variable in variables]
