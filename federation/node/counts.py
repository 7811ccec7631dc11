"""Roughly how many patients have each label, told so that watching the number shows nobody's arrival.

A number that moved with every tenth patient would give away that patient's label. So a count is revised only
when the patients who have come or gone since, plus fresh noise, pass a secret, noisy threshold (the sparse
vector technique), and it is then given with noise and rounded.
"""

import random
from collections.abc import Sequence, Set

from federation.node.state import NodeState
from federation.plan import MIN_CELL, MIN_PATIENTS
from federation.privacy.ledger import Entry, Ledger
from federation.protocol import Counts

LOOK_EVERY_SECONDS = 60
#: Patients who have come or gone.
_THRESHOLD = 25
_NOISE_SCALE = 2
_ROUNDED_TO = 10


class CountedLabel(Entry):
    #: Pseudonyms, as of the last revision.
    patients: frozenset[str] = frozenset()
    threshold: float


class ToldCounts(Entry):
    counts: Counts


def revise(ledger: Ledger, task: str, by_label: Sequence[Set[str]], chance: random.Random) -> None:
    def noise() -> float:
        return _NOISE_SCALE * (chance.expovariate(1) - chance.expovariate(1))

    with ledger.transaction():
        before = ledger.get(ToldCounts, task)
        is_same_task = before and len(before.counts) == len(by_label)
        counts = list(before.counts if before and is_same_task else [None] * len(by_label))
        for label, patients in enumerate(by_label):
            last = ledger.get(CountedLabel, task, label) if is_same_task else None
            if last is None:
                ledger.put(last := CountedLabel(threshold=_THRESHOLD + noise()), task, label)
            changed = len(last.patients ^ patients)
            if changed >= MIN_CELL and changed + noise() >= last.threshold:
                about = _ROUNDED_TO * round((len(patients) + noise()) / _ROUNDED_TO)
                counts[label] = about if min(about, len(patients)) >= MIN_PATIENTS else None
                ledger.put(
                    CountedLabel(patients=frozenset(patients), threshold=_THRESHOLD + noise()), task, label
                )
        if (now := ToldCounts(counts=tuple(counts))) != before:
            ledger.put(now, task)


def disclosable_tasks(state: NodeState) -> list[str]:
    allowed = {task: state.permissions_for(task) for task in state.tasks}
    return [task for task, may in allowed.items() if may.counts and not may.only_private]


def told(ledger: Ledger, state: NodeState) -> dict[str, Counts]:
    return {task: each.counts for task in disclosable_tasks(state) if (each := ledger.get(ToldCounts, task))}
