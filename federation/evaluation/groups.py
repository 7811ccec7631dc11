"""Results by age, sex or any clinical variable, with a test between the groups."""

from collections.abc import Sequence
from statistics import fmean

import torch
from pydantic import Field
from torch import Tensor

from federation.data.tasks import Task
from federation.data.variables import MAX_GROUPS, Variable
from federation.evaluation.comparison import area_by_patient
from federation.evaluation.estimates import Count, Estimate, Record, Share, p_of_equality
from federation.evaluation.histogram import COARSE_EDGES, coarse_counts
from federation.evaluation.roc import Area, area_of, effective_sizes, typical_error
from federation.evaluation.scored import Scored, sizes_by
from federation.evaluation.thinning import thinned
from federation.messages import Message
from federation.node.samples import Sample
from federation.plan import MIN_CELL, MIN_PATIENTS

#: With fewer independent images on a side, DeLong's error is often too small by chance.
_ENOUGH_FOR_DELONG = 25


class GroupSums(Message):
    """The first axes are every group of every variable x (negative, positive)."""

    patients: Tensor
    squares: Tensor
    #: Then the coarse bin.
    scores: Tensor
    #: By group only: a patient with images on both sides counts once. In whole fives, rounded down.
    everyone: Tensor


class Group(Record):
    """A figure is None where it would describe too few patients."""

    patients: Count | None = None
    area: Area | None = None
    sensitivity: Share | None = None
    specificity: Share | None = None


class Breakdown(Record):
    variable: str
    #: The probability from which an image was called positive: the bin edge nearest the model's threshold.
    cut: Share
    #: In the order of the variable's own.
    groups: tuple[Group, ...]
    #: That the groups with an AUC all have the same one.
    p: Share | None


class OwnBreakdown(Record):
    """One hospital's. It has no counts, which could be subtracted from the total's."""

    #: In the order of the variable's groups; None for one of too few patients.
    areas: tuple[Area | None, ...] = Field(max_length=MAX_GROUPS)
    p: Share | None


def group_sums(scored: Scored, samples: Sequence[Sample]) -> GroupSums:
    groups = sum(len(variable.groups) for variable in scored.task.variables)
    # One spare group, because masks cannot carry an empty tensor.
    patients, squares = (torch.zeros(groups + 1, 2, dtype=torch.int64) for _ in range(2))
    scores = torch.zeros(groups + 1, 2, len(COARSE_EDGES) + 1, dtype=torch.int64)
    everyone = torch.zeros(groups + 1, dtype=torch.int64)
    for index, rows in enumerate(_disclosable(scored, samples)):
        group = scored.pick(rows)
        patients[index], squares[index] = sizes_by(group.positive, 2, group.patients)
        scores[index] = coarse_counts(group.probabilities, group.positive)
        everyone[index] = len(group.patients.unique()) // MIN_CELL * MIN_CELL
    return GroupSums(patients=patients, squares=squares, scores=scores, everyone=everyone)


def own_breakdowns(scored: Scored, samples: Sequence[Sample]) -> tuple[OwnBreakdown, ...]:
    """For each variable. They are of the very patients in `group_sums`, so that no difference is new."""
    parts, found = iter(_disclosable(scored, samples)), []
    for variable in scored.task.variables:
        groups = [scored.pick(next(parts)) for _ in variable.groups]
        areas = [area_by_patient(group) for group in groups]
        p = p_between([(area, _sizes(group)) for area, group in zip(areas, groups, strict=True) if area])
        found.append(
            OwnBreakdown(areas=tuple(area and area.blurred() for area in areas), p=p and round(p, 3))
        )
    return tuple(found)


def _sizes(group: Scored) -> Tensor:
    return effective_sizes(group.positive.long().bincount(), sizes_by(group.positive, 2, group.patients)[1])


def _disclosable(scored: Scored, samples: Sequence[Sample]) -> list[Tensor]:
    """For every group, the images that may stand for it."""
    sides = []
    for side in (~scored.positive, scored.positive):
        parts: list[Tensor] = []
        for variable in scored.task.variables:
            group = torch.tensor([_group_of(variable, sample) for sample in samples], dtype=torch.int64)
            for rows in thinned(samples, side, [side & (group == at) for at in range(len(variable.groups))]):
                # Groups of two variables, such as men and smokers, may be nearly the same people.
                apart = (len(scored.patients[rows ^ other].unique()) for other in parts)
                parts.append(rows & all(count == 0 or count >= MIN_CELL for count in apart))
        sides.append(parts)
    return [negatives | positives for negatives, positives in zip(*sides, strict=True)]


def _group_of(variable: Variable, sample: Sample) -> int:
    return variable.group_of(sample.values[variable.name]) if variable.name in sample.values else -1


def breakdowns(task: Task, total: GroupSums, threshold: float) -> tuple[Breakdown, ...]:
    """Of the variables that any group has figures for."""
    cuts = COARSE_EDGES.sigmoid()
    edge = int((cuts - threshold).abs().argmin())
    found, start, sizes = [], 0, effective_sizes(total.scores.sum(2), total.squares)
    for variable in task.variables:
        indices = range(start, start := start + len(variable.groups))
        groups = {index: _group(total, index, first_called=edge + 1) for index in indices}
        if any(group.patients for group in groups.values()):
            p = p_between([(group.area, sizes[index]) for index, group in groups.items() if group.area])
            found.append(
                Breakdown(variable=variable.name, cut=float(cuts[edge]), groups=tuple(groups.values()), p=p)
            )
    return tuple(found)


def _group(total: GroupSums, index: int, first_called: int) -> Group:
    patients, counts = total.patients[index], total.scores[index]
    if total.everyone[index] < MIN_PATIENTS or not counts.sum(1)[patients > 0].all():
        return Group()
    alarms, found = (counts[:, first_called:].sum(1).double() / counts.sum(1)).tolist()
    return Group(
        patients=int(total.everyone[index]),
        area=area_of(counts, total.squares[index]),
        sensitivity=found if patients[1] >= MIN_PATIENTS else None,
        specificity=1 - alarms if patients[0] >= MIN_PATIENTS else None,
    )


def p_between(groups: Sequence[tuple[Area, Tensor]]) -> float | None:
    """From each group's AUC, and its effective numbers of negative and positive images.

    A small or perfectly ranked group gets at least the error that is usual for the groups' mean AUC.
    """
    groups = [(area, sizes) for area, sizes in groups if not area.is_all_ties]
    weights, estimates = [float(sizes.sum()) for _, sizes in groups], []
    for area, sizes in groups:
        # Rounded, so that perfect rankings leave no error at all.
        common = round(fmean([each.value for each, _ in groups], weights), 9)
        usual = typical_error(common, *sizes.tolist())
        is_reliable = area.error > 0 and sizes.min() >= _ENOUGH_FOR_DELONG
        estimates.append(
            Estimate(value=area.value, error=area.error if is_reliable else max(area.error, usual))
        )
    return p_of_equality(estimates)
