import hashlib
import random
from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from federation.data.splits import FOLDS
from federation.plan import MIN_CELL
from federation.privacy import disclosure
from federation.privacy.disclosure import Record

LABELS = 3


def patient(number, *labels):
    name = hashlib.sha256(str(number).encode()).hexdigest()[:16]
    return [Record(name, f"{name} {at}", label, number % FOLDS) for at, label in enumerate(labels)]


class Hospitals:
    """Roll calls with the counts added in the clear."""

    def __init__(self, count):
        self.images, self.history, self.releases = [[] for _ in range(count)], defaultdict(dict), []

    def release(self, present):
        new = sum(
            disclosure.count_newcomers(self.images[h], self.history[h].values(), LABELS) for h in present
        )
        placed = {h: disclosure.place(self.images[h], self.history[h].values(), new) for h in present}
        earlier = {h: [self.history[h].get(number) for number in range(len(self.releases))] for h in present}
        total = sum(disclosure.tally(placed[h], earlier[h], LABELS) for h in present)
        for h in present:
            self.history[h][len(self.releases)] = disclosure.choose(placed[h], earlier[h], total).release
        self.releases.append({r for h in present for r in self.history[h][len(self.releases)].records})
        return self.releases[-1]


def patients(records):
    return {record.patient for record in records}


@given(st.integers(0, 10**6), st.integers(10, 400))
def test_no_total_and_no_difference_of_two_describes_a_handful(seed, size):
    draw, hospitals, numbers = random.Random(seed), Hospitals(5), iter(range(10**6))

    def admit(count):
        for _ in range(count):
            labels = draw.choices(range(LABELS), [10, 5, 1], k=draw.choice([1, 1, 2, 3]))
            draw.choices(hospitals.images, [8, 8, 4, 2, 1])[0].extend(patient(next(numbers), *labels))

    admit(size)
    for _ in range(7):
        hospitals.release(draw.sample(range(5), draw.choice([3, 4, 5, 5, 5])))
        admit(draw.choice([0, 1, 1, 4, 30]))
        images = draw.choice(hospitals.images)
        for _ in range(min(len(images), draw.choice([0, 1, 8]))):
            gone = images.pop(draw.randrange(len(images)))
            images += [gone._replace(label=(gone.label + 1) % LABELS)] * draw.choice([0, 1])
    for first in hospitals.releases:
        assert len({(record.patient, record.fold) for record in first}) == len(patients(first))
        for second in [set(), *hospitals.releases]:
            for cell in range(LABELS * FOLDS):
                assert len(patients(r for r in first ^ second if r.cell == cell)) not in range(1, MIN_CELL)
            unlabelled = {r._replace(label=0) for r in first} ^ {r._replace(label=0) for r in second}
            for fold in range(FOLDS):
                assert len(patients(r for r in unlabelled if r.fold == fold)) not in range(1, MIN_CELL)


def trained(patients_each=100):
    hospitals = Hospitals(4)
    for number in range(4 * patients_each):
        hospitals.images[number % 4] += patient(number, number % LABELS)
    return hospitals, hospitals.release(range(4))


def test_nothing_is_held_back_at_first_even_of_a_rare_label():
    hospitals = Hospitals(3)
    for number in range(70):
        hospitals.images[number % 3] += patient(number, 0 if number > 11 else 1)
    release = hospitals.release(range(3))
    assert len(release) == 70
    assert [len({r.fold for r in release if r.label == label}) for label in (0, 1)] == [5, 2]


def test_newcomers_wait_until_a_label_has_enough_of_them():
    hospitals, first = trained()
    for number in range(MIN_CELL):
        assert hospitals.release(range(4)) == first
        hospitals.images[number % 4] += patient(1000 + number, 2)
    assert len(hospitals.release(range(4)) - first) == MIN_CELL


def test_a_withdrawn_patient_is_gone_and_takes_a_few_others_along():
    hospitals, first = trained()
    gone = hospitals.images[0].pop()
    missing = first - hospitals.release(range(4))
    assert gone in missing
    assert MIN_CELL <= len(missing) < 2 * MIN_CELL
    assert hospitals.release(range(4)) == first - missing


def test_a_hospital_that_was_away_comes_back_whole():
    hospitals, first = trained()
    assert 250 < len(hospitals.release(range(3))) <= 300
    assert hospitals.release(range(4)) == first
