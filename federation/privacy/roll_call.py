"""The two exchanges in which nodes settle a release. The hub adds their counts but cannot read the sums."""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from federation.data.splits import FOLDS
from federation.messages import Message
from federation.node.archive import Sample
from federation.plan import RunPlan
from federation.privacy import disclosure
from federation.privacy.disclosure import Current, Record, Release
from federation.privacy.fixed_point import add_keystreams
from federation.privacy.ledger import Entry, Ledger
from federation.protocol import Problem, RefusalError
from federation.strategies.base import Question

#: A new release is compared with this many of each node's latest.
REMEMBERED_RELEASES = 200


class Roll(Message):
    blinded: Tensor


class RollCall(Question):
    activity = "Counting patients"
    tolerates_dropouts = True


class CountNewcomers(RollCall):
    name = "newcomers"

    def blank(self, plan: RunPlan) -> Roll:
        return Roll(blinded=torch.zeros(len(plan.task.labels), FOLDS, dtype=torch.int64))


class CompareReleases(RollCall):
    name = "releases"

    #: The total of CountNewcomers.
    newcomers: Tensor
    earlier: tuple[int, ...]

    def blank(self, plan: RunPlan) -> Roll:
        shape = disclosure.tally_shape(len(self.earlier), len(plan.task.labels))
        return Roll(blinded=torch.zeros(shape, dtype=torch.int64))


class Salt(Entry):
    key: bytes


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
        salt = ledger.get(Salt)
        if salt is None:
            ledger.put(salt := Salt(key=secrets.token_bytes(32)))
        self._salt = salt.key

    def unmasked(self) -> list[int]:
        return (self._ledger.get(Unmasked, self._task) or Unmasked()).releases[-REMEMBERED_RELEASES:]

    def count(self, question: RollCall, session: int, samples: Sequence[Sample], blind: bytes) -> Roll:
        records, history = self._records(samples), self._ledger.all(Release, self._task)
        if isinstance(question, CompareReleases):
            if not set(self.unmasked()) <= set(question.earlier):
                raise RefusalError(Problem.UNSAFE, "The hub left out an earlier release.")
            records = disclosure.place(records, history.values(), self._unblinded(question.newcomers).numpy())
            current = Current(id=session, earlier=question.earlier, release=Release(records=records))
            self._ledger.put(current, self._task)
            counts = disclosure.tally(records, list(map(history.get, question.earlier)), self._labels)
        else:
            counts = disclosure.count_newcomers(records, history.values(), self._labels)
        add_keystreams([counts.reshape(-1)], [(blind, 1)])
        return Roll(blinded=torch.from_numpy(counts))

    def settle(self, release: int, counted: Tensor | None) -> Current:
        """The release that the last roll call led to."""
        current, blinds = self._ledger.get(Current, self._task), self._ledger.get(Blinds, self._task)
        if current is None or current.id != release or blinds is None or counted is None:
            raise RefusalError(Problem.UNSAFE, "The hub asked for sums without a roll call.")
        if current.hospitals is None:
            earlier = [self._ledger.get(Release, self._task, number) for number in current.earlier]
            choice = disclosure.choose(current.release.records, earlier, self._unblinded(counted).numpy())
            current = self._keep(current, choice, blinds.hospitals)
        return current

    def settle_alone(self, release: int, hospital: int, samples: Sequence[Sample]) -> Current:
        """With no masks the hub reads this hospital's own sums, so its own patients must fill the cells."""
        # Each hospital's release is then a different one.
        number = release + hospital
        current = self._ledger.get(Current, self._task)
        if current is None or current.id != number:
            records, history = self._records(samples), self._ledger.all(Release, self._task)
            newcomers = disclosure.count_newcomers(records, history.values(), self._labels)
            records = disclosure.place(records, history.values(), newcomers)
            current = Current(id=number, earlier=tuple(self.unmasked()), release=Release(records=records))
            earlier = list(map(history.get, current.earlier))
            choice = disclosure.choose(records, earlier, disclosure.tally(records, earlier, self._labels))
            current = self._keep(current, choice, frozenset([hospital]))
        return current

    def note_unmasking(self) -> None:
        current, known = self._ledger.get(Current, self._task), self.unmasked()
        if current and not current.repeats and current.id not in known:
            self._ledger.put(Unmasked(releases=[*known, current.id]), self._task)

    def samples_in(self, release: Release, samples: Sequence[Sample]) -> list[Sample]:
        folds = {(record.picture, record.label): record.fold for record in release.records}
        found = [(sample, folds.get((self._hash(sample.picture), sample.entry.label))) for sample in samples]
        chosen = [replace(sample, fold=fold) for sample, fold in found if fold is not None]
        if len(chosen) < len(folds):
            raise RefusalError(Problem.IMAGES_CHANGED, "Images were removed or relabelled during the run.")
        return chosen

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
        return [Record(self._hash(s.patient), self._hash(s.picture), s.entry.label, s.fold) for s in samples]

    def _hash(self, name: str) -> str:
        return hmac.digest(self._salt, name.encode(errors="replace"), "sha256")[:8].hex()
