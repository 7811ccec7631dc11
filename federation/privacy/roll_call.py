"""The two exchanges in which nodes settle a release. The hub adds their counts but cannot read the sums."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from federation.data.splits import FOLDS
from federation.data.tasks import Task, TaskKind
from federation.messages import Message
from federation.node.samples import Sample
from federation.plan import RunPlan
from federation.privacy import combinations, disclosure
from federation.privacy.disclosure import Current, Record, Release
from federation.privacy.fixed_point import add_keystreams
from federation.privacy.ledger import Entry, Ledger
from federation.privacy.salt import salt_of, salted
from federation.protocol import Problem, RefusalError
from federation.strategies.base import Question

#: A new release is compared with this many of each node's latest.
REMEMBERED_RELEASES = 200


def _findings(task: Task) -> int:
    """How many there are to combine; none unless the task has several labels."""
    return len(task.labels) if task.kind is TaskKind.SEVERAL_LABELS else 0


class Roll(Message):
    blinded: Tensor


class RollCall(Question):
    activity = "Counting patients"
    tolerates_dropouts = True


class CountNewcomers(RollCall):
    name = "newcomers"

    def blank(self, plan: RunPlan) -> Roll:
        """With several labels: a row for every combination, and a last column for all its patients."""
        findings = _findings(plan.task)
        shape = (1 << findings, FOLDS + 1) if findings else (len(plan.task.labels), FOLDS)
        return Roll(blinded=torch.zeros(shape, dtype=torch.int64))


class CompareReleases(RollCall):
    name = "releases"

    #: The total of CountNewcomers.
    newcomers: Tensor
    earlier: tuple[int, ...]

    def blank(self, plan: RunPlan) -> Roll:
        labels = combinations.slots(findings) if (findings := _findings(plan.task)) else len(plan.task.labels)
        return Roll(blinded=torch.zeros(disclosure.tally_shape(len(self.earlier), labels), dtype=torch.int64))


class Blinds(Entry):
    """What lies on the total of the last roll call."""

    keys: list[bytes]
    hospitals: frozenset[int]


class Unmasked(Entry):
    """The releases from which the hub may have read a total."""

    releases: list[int] = []


class Releases:
    """A node's releases of one task."""

    def __init__(self, ledger: Ledger, plan: RunPlan) -> None:
        self._ledger, self._task, self._labels = ledger, plan.task.name, len(plan.task.labels)
        self._findings = _findings(plan.task)
        self._has_details = bool(plan.task.variables) or plan.task.kind is TaskKind.BOXES
        self._salt = salt_of(ledger)

    def unmasked(self) -> list[int]:
        return (self._ledger.get(Unmasked, self._task) or Unmasked()).releases[-REMEMBERED_RELEASES:]

    def count(self, question: RollCall, session: int, samples: Sequence[Sample], blind: bytes) -> Roll:
        history = self._history(records := self._records(samples))
        if isinstance(question, CompareReleases):
            if not set(self.unmasked()) <= set(question.earlier):
                raise RefusalError(Problem.UNSAFE, "The hub left out an earlier release.")
            offered = self._offer(records, history, self._unblinded(question.newcomers).numpy())
            self._ledger.put(Current(id=session, earlier=question.earlier, release=offered), self._task)
            counts = self._tally(offered, list(map(history.get, question.earlier)))
        else:
            counts = self._count_newcomers(records, history)
        add_keystreams([counts.reshape(-1)], [(blind, 1)])
        return Roll(blinded=torch.from_numpy(counts))

    def settle(self, release: int, counted: Tensor | None) -> Current:
        """The release that the last roll call led to."""
        current, blinds = self._ledger.get(Current, self._task), self._ledger.get(Blinds, self._task)
        if current is None or current.id != release or blinds is None or counted is None:
            raise RefusalError(Problem.UNSAFE, "The hub asked for sums without a roll call.")
        if current.hospitals is None:
            earlier = [self._ledger.get(Release, self._task, number) for number in current.earlier]
            choice = self._choose(current.release, earlier, self._unblinded(counted).numpy())
            current = self._keep(current, choice, blinds.hospitals)
        return current

    def settle_alone(self, release: int, hospital: int, samples: Sequence[Sample]) -> Current:
        """With no masks the hub reads this hospital's own sums, so its own patients must fill the cells."""
        # Each hospital's release is then a different one.
        number = release + hospital
        current = self._ledger.get(Current, self._task)
        if current is None or current.id != number:
            history = self._history(records := self._records(samples))
            offered = self._offer(records, history, self._count_newcomers(records, history))
            current = Current(id=number, earlier=tuple(self.unmasked()), release=offered)
            earlier = list(map(history.get, current.earlier))
            choice = self._choose(offered, earlier, self._tally(offered, earlier))
            current = self._keep(current, choice, frozenset([hospital]))
        return current

    def note_unmasking(self) -> None:
        current, known = self._ledger.get(Current, self._task), self.unmasked()
        if current and not current.repeats and current.id not in known:
            self._ledger.put(Unmasked(releases=[*known, current.id]), self._task)

    def samples_in(self, release: Release, samples: Sequence[Sample]) -> list[Sample]:
        released, chosen = {record.picture: record for record in release.records}, []
        for sample, now in zip(samples, self._records(samples), strict=True):
            then = released.get(now.picture)
            if then and then.label == now.label and then.details in (None, now.details):
                chosen.append(replace(sample, fold=then.fold))
        if len(chosen) < len(released):
            raise RefusalError(
                Problem.IMAGES_CHANGED,
                "Images were removed or relabelled, or their values or boxes changed, during the run.",
            )
        return chosen

    def _history(self, records: Sequence[Record]) -> dict[int, Release]:
        """A release from before the task had values or boxes gave no totals of them, so it takes today's."""
        history, details = self._ledger.all(Release, self._task), {r.picture: r.details for r in records}
        for number, release in history.items():
            if self._has_details and any(record.details is None for record in release.records):
                release.records = [r._replace(details=details.get(r.picture, "")) for r in release.records]
                self._ledger.put(release, self._task, number)
        return history

    def _count_newcomers(self, records: Sequence[Record], history: Mapping[int, Release]) -> np.ndarray:
        if not self._findings:
            return disclosure.count_newcomers(records, history.values(), self._labels)
        newcomers = disclosure.count_newcomers(records, history.values(), 1 << self._findings)
        return np.column_stack([newcomers, combinations.count_patients(records, self._findings)])

    def _offer(self, records: Sequence[Record], history: Mapping[int, Release], total: np.ndarray) -> Release:
        return Release(
            records=disclosure.place(records, history.values(), total[:, :FOLDS]),
            combinations=combinations.commonest(total[:, FOLDS]) if self._findings else [],
        )

    def _tally(self, offered: Release, earlier: Sequence[Release | None]) -> np.ndarray:
        if self._findings:
            return combinations.tally(offered, earlier, self._findings)
        return disclosure.tally(offered.records, earlier, self._labels)

    def _choose(
        self, offered: Release, earlier: Sequence[Release | None], total: np.ndarray
    ) -> disclosure.Choice:
        if self._findings:
            return combinations.choose(offered, earlier, total, self._findings)
        return disclosure.choose(offered.records, earlier, total)

    def _keep(self, current: Current, choice: disclosure.Choice, hospitals: frozenset[int]) -> Current:
        held_back = len(current.release.records) - len(choice.release.records)
        current = current.model_copy(
            update=choice._asdict() | {"hospitals": hospitals, "held_back": held_back}
        )
        self._ledger.put(current, self._task)
        if not choice.repeats:
            self._ledger.put(choice.release, self._task, current.id)
        return current

    def _unblinded(self, total: Tensor) -> Tensor:
        blinds, counts = self._ledger.get(Blinds, self._task), total.clone()
        add_keystreams([counts.numpy().reshape(-1)], [(key, -1) for key in (blinds.keys if blinds else ())])
        if counts.min() < 0 or counts.max() > 2**40:
            raise RefusalError(Problem.UNSAFE, "The counts that the hub passed on make no sense.")
        return counts

    def _records(self, samples: Sequence[Sample]) -> list[Record]:
        return [
            Record(self._patient(s), self._hash(s.picture), s.entry.label, s.fold, self._details(s))
            for s in samples
        ]

    def _patient(self, sample: Sample) -> str:
        """The archive's pseudonyms are these hashes already."""
        return self._hash(sample.patient) if sample.image is None else sample.patient

    def _details(self, sample: Sample) -> str | None:
        if not self._has_details:
            return None
        return self._hash(
            json.dumps([sorted(sample.values.items()), sorted(sample.boxes), sample.boxes_known])
        )

    def _hash(self, name: str) -> str:
        return salted(self._salt, name)
