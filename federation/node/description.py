"""What would leave the hospital in a run, in plain words. Of the hub's words it uses only the task's name."""

import textwrap
from dataclasses import dataclass
from typing import ClassVar

from federation.data.splits import FOLDS
from federation.data.tasks import TaskKind
from federation.node.approvals import KnownRun
from federation.node.archive import search, training
from federation.node.archive.store import open_archive
from federation.node.outflows import OUTFLOW_OF, Outflow, is_readable, phases_of
from federation.node.state import NodeState, open_ledger
from federation.plan import MIN_CELL, MIN_PATIENTS, RunPlan
from federation.privacy.budget import spent

_OWN, _TOTAL = "The hub reads yours.", "Masked: the hub reads only the total of at least three hospitals."
_BLIND = "Masked: the hub cannot read it, and the hospitals read only the total."


@dataclass(frozen=True)
class Item:
    what: str
    detail: str
    #: Whether the hub can read this hospital's own.
    readable: bool
    reader: str
    when: str
    size: str = ""
    phases: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Description:
    title: str
    facts: list[tuple[str, str]]
    items: list[Item]
    never: ClassVar[str] = "No image, file name or patient id leaves."

    def text(self) -> str:
        lines = [self.title, *(_wrapped(f"{heading}: {words}") for heading, words in self.facts)]
        lines.append("\nWhat leaves this hospital:")
        for item in self.items:
            lines.append(_wrapped(f"- {item.what} ({'; '.join(filter(None, [item.when, item.size]))})"))
            lines.append(_wrapped(f"  {item.reader} {item.detail}"))
        return "\n".join([*lines, self.never])


def describe(run: KnownRun) -> Description:
    plan = run.plan
    facts = [
        ("Method", f"{plan.strategy} on {', '.join(plan.architectures)}. {plan.method.summary}"),
        ("Rounds", _rounds(plan)),
        ("Images", _images(run)),
        ("Masks", plan.why_unmasked or "Every update is masked."),
        ("Privacy noise", _noise(plan)),
    ]
    return Description(f"Run {run.run} of {plan.task.name}", facts, items_of(plan, run.sizes))


def items_of(plan: RunPlan, sizes: dict[str, int]) -> list[Item]:
    planned, items = phases_of(plan), []
    for outflow in Outflow:
        if phases := frozenset(phase for phase in planned if OUTFLOW_OF[phase] is outflow):
            readable, most = is_readable(plan, outflow), max(sizes.get(phase, 0) for phase in phases)
            reader = _OWN if readable else _BLIND if outflow is Outflow.ROLL_CALL else _TOTAL
            size = f"up to about {round(most, 2 - len(str(most))):,} numbers each time" if most else ""
            items.append(Item(outflow.what, outflow.detail, readable, reader, outflow.when, size, phases))
    if plan.epsilon is None:
        detail = (
            f"Loss, accuracy and AUC, if you have {MIN_PATIENTS} held-out patients. At the end also thinned "
            "counts and histograms by label and group, and how the model compares with earlier ones and "
            "with one trained here alone."
        )
        items.append(Item("Your own figures", detail, True, _OWN, "with each result on held-out patients"))
    if plan.secure_aggregation:
        detail = "Public keys, shares of keys, and the numbers of earlier image sets; nothing of patients."
        items.append(Item("Keys for the masks", detail, True, _OWN, "with each masked update"))
    detail = "What the node is doing, how far it has got, and any problem, from a fixed list."
    return [*items, Item("Progress", detail, True, _OWN, "every few seconds")]


def _rounds(plan: RunPlan) -> str:
    words = f"Up to {plan.rounds_a_pass}" if "rounds" in plan.method.options else "One"
    if plan.is_augmented:
        words += ", with sums of each image and of a cropped view of it"
    if plan.is_compressed:
        words += ", with the changes to the network's weights rounded to 8 or 16 bits"
    if plan.repeats_for_each_fold:
        words += f", and everything is repeated for each of {FOLDS} folds"
    if plan.task.kind is TaskKind.SEVERAL_LABELS:
        words += f"; sums and results are sent for each of {len(plan.task.labels)} findings"
    return f"{words}."


def _images(run: KnownRun) -> str:
    archive, task = open_archive(), run.plan.task
    if used := training.used_by(archive, task.name, run.run, NodeState.load().url):
        return f"It has used {len(used):,} images."
    if not run.active:
        return "It used none."
    counts = search.counts(archive, task)
    return (
        f"{counts.training:,} images of {counts.patients:,} patients are ready now. "
        "The run takes those that are ready when it begins here."
    )


def _noise(plan: RunPlan) -> str:
    if plan.epsilon is None:
        return f"None. Groups of under {MIN_CELL} patients are held back."
    allowed, (epsilon, delta) = (
        NodeState.load().permissions_for(plan.task.name),
        spent(open_ledger(), plan.task.name),
    )
    return (
        f"Differential privacy for each patient: epsilon {plan.epsilon:g}, delta {plan.delta:g}. "
        f"Spent so far: epsilon {epsilon:g} of {allowed.epsilon:g}, delta {delta:g} of {allowed.delta:g}. "
        "A run that would pass that budget is refused, even if you approve it."
    )


def _wrapped(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent="  ")
