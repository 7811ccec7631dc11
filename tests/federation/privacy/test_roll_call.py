import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from federation.data.boxes import Box
from federation.data.findings import from_bits
from federation.data.folders import Entry
from federation.data.splits import FOLDS
from federation.data.tasks import Task, built_in_task
from federation.node.samples import Sample
from federation.plan import MIN_CELL, RunPlan
from federation.privacy import combinations
from federation.privacy.ledger import Ledger
from federation.privacy.roll_call import Blinds, CompareReleases, CountNewcomers, Releases
from federation.privacy.salt import Salt
from federation.protocol import RefusalError

THREE = Task(name="three", title="Three", modality="xray", kind="several-labels", labels=("a", "b", "c"))
PNEUMONIA = built_in_task("xray-pneumonia")


def image(patient, label, number=0, **more):
    entry = Entry(Path(), label, findings=from_bits(label))
    return Sample(entry, f"{patient} {number}", str(patient), patient % FOLDS, True, False, False, **more)


class Hospitals:
    """The nodes' side of roll calls, with the hub's adding done here."""

    def __init__(self, count):
        self.images, self.ledgers = [[] for _ in range(count)], [Ledger(None) for _ in range(count)]
        self.calls = 0
        for number, ledger in enumerate(self.ledgers):
            ledger.put(Salt(key=bytes([number])))

    def release(self, task, present=None):
        plan, present, self.calls = RunPlan(task=task), present or range(len(self.images)), self.calls + 1
        self.nodes = nodes = {h: Releases(self.ledgers[h], plan) for h in present}

        def total(question):
            blinds = {h: bytes([h]) * 32 for h in present}
            counts = sum(
                nodes[h].count(question, self.calls, self.images[h], blinds[h]).blinded for h in present
            )
            assert counts.shape == question.blank(plan).blinded.shape
            for h in present:
                self.ledgers[h].put(Blinds(keys=list(blinds.values()), hospitals=present), task.name)
            return counts

        earlier = sorted({number for node in nodes.values() for number in node.unmasked()})
        counted = total(CompareReleases(newcomers=total(CountNewcomers()), earlier=earlier))
        self.settled = {h: node.settle(self.calls, counted).release for h, node in nodes.items()}
        for node in nodes.values():
            node.note_unmasking()
        return [s for h in present for s in nodes[h].samples_in(self.settled[h], self.images[h])]


def weighted(release, fold, weights):
    """Each image's part in a sum of the totals of everyone and of each finding, under these weights."""
    parts = {
        (s.patient, s.picture): weights[0] + sum(weights[1 + finding] for finding in s.entry.findings)
        for s in release
        if s.fold == fold
    }
    return {(image, part) for image, part in parts.items() if part}


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_findings_totals_within_or_between_runs_describes_a_handful(seed, monkeypatch):
    monkeypatch.setattr(combinations, "MAX_COMBINATIONS", 6)
    draw, hospitals, numbers, releases = random.Random(seed), Hospitals(4), iter(range(10**6)), [[]]

    def admit(count, often):
        for patient in (next(numbers) for _ in range(count)):
            labels = draw.choices(range(8), often, k=draw.choice([1, 1, 2]))
            draw.choice(hospitals.images).extend(image(patient, label, at) for at, label in enumerate(labels))

    admit(300, [20, 9, 8, 3, 5, 2, 2, 1])
    for _ in range(5):
        releases.append(hospitals.release(THREE, draw.sample(range(4), draw.choice([3, 4, 4]))))
        admit(draw.choice([1, 4, 60]), [1, 1, 1, 0, 1, 0, 3, 3])
        images = draw.choice(hospitals.images)
        images.pop(draw.randrange(len(images)))
        other = image(0, draw.randrange(8)).entry
        images[0] = replace(images[0], entry=other)
    assert min(map(len, releases[1:])) > 100
    for fold, weights in product(range(FOLDS), product((-1, 0, 1), repeat=4)):
        totals = [weighted(release, fold, weights) for release in releases]
        for first, second in product(totals, repeat=2):
            assert len({patient for (patient, _), _ in first ^ second}) not in range(1, MIN_CELL)


def test_a_rare_combination_is_held_back_and_a_common_one_kept():
    hospitals = Hospitals(3)
    for patient, label in enumerate([0] * 30 + [0b001] * 30 + [0b111] * 6 + [0b011] * (MIN_CELL - 1)):
        hospitals.images[patient % 3].append(image(patient, label))
    labels = [sample.entry.label for sample in hospitals.release(THREE)]
    assert sorted(labels) == [0] * 30 + [0b001] * 30 + [0b111] * 6


def test_a_hospital_without_masks_fills_the_combinations_alone():
    images = [image(patient, label) for patient, label in enumerate([0] * 10 + [0b100] * 5 + [0b110] * 4)]
    node = Releases(Ledger(None), RunPlan(task=THREE))
    current = node.settle_alone(1, 0, images)
    assert (len(node.samples_in(current.release, images)), current.held_back) == (15, 4)


def test_fourteen_findings_need_a_megabyte_for_each_release():
    plan = RunPlan(task=built_in_task("xray-findings"))
    newcomers = CountNewcomers().blank(plan).blinded
    assert newcomers.nbytes < 2**20
    assert CompareReleases(newcomers=newcomers, earlier=(1, 2)).blank(plan).blinded.nbytes < 3 * 2**20


def aged():
    hospitals = Hospitals(3)
    for patient in range(300):
        hospitals.images[patient % 3].append(image(patient, patient % 2, values={"age": 50.0}))
    return hospitals


@pytest.mark.parametrize("change", [{"values": {"age": 51.0}}, {"boxes": (Box(1, 0.5, 0.5, 0.1, 0.1),)}])
def test_a_corrected_value_or_box_is_hidden_as_a_withdrawal_is(change):
    hospitals = aged()
    first = hospitals.release(PNEUMONIA)
    hospitals.images[0][0] = replace(hospitals.images[0][0], **change)
    with pytest.raises(RefusalError, match="during the run"):
        hospitals.nodes[0].samples_in(hospitals.settled[0], hospitals.images[0])
    second = hospitals.release(PNEUMONIA)
    assert MIN_CELL <= len(first) - len(second) < 3 * MIN_CELL


def test_a_task_that_gains_variables_loses_nobody_and_guards_them_from_then_on():
    hospitals = aged()
    assert len(hospitals.release(PNEUMONIA.model_copy(update={"variables": ()}))) == 300
    assert len(hospitals.release(PNEUMONIA)) == 300
    hospitals.images[0][0] = replace(hospitals.images[0][0], values={})
    assert len(hospitals.release(PNEUMONIA)) <= 300 - MIN_CELL
