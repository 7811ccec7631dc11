import hashlib
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from federation.data.splits import FOLDS, fold_of, split_among_hospitals
from federation.errors import ConferraError


def test_a_fold_depends_only_on_the_sha256_of_the_plain_id():
    for number in range(30):
        digest = hashlib.sha256(f"p{number}".encode()).hexdigest()
        assert fold_of(f"P-{number:04d}") == fold_of(f"p{number}") == int(digest[:16], 16) % FOLDS


def test_folds_are_about_even():
    counts = Counter(fold_of(str(number)) for number in range(5000))
    assert all(900 < counts[fold] < 1100 for fold in range(FOLDS))


@given(
    images_each=st.integers(1, 120).flatmap(
        lambda size: st.lists(
            st.lists(st.integers(0, 4), min_size=1, max_size=4), min_size=size, max_size=size
        )
    ),
    skew=st.none() | st.floats(min_value=0, exclude_min=True, allow_infinity=False),
    seed=st.integers(),
    data=st.data(),
)
def test_every_split_is_a_partition_into_whole_patients(images_each, skew, seed, data):
    labels = [label for images in images_each for label in images]
    patients = [f"p{number}" for number, images in enumerate(images_each) for _ in images]
    most = min(100, len(images_each))
    hospitals = data.draw(st.just(most) | st.integers(1, most))
    shares = split_among_hospitals(labels, patients, hospitals, skew, seed)
    assert len(shares) == hospitals
    assert all(shares)
    assert sorted(index for share in shares for index in share) == list(range(len(labels)))
    assert sum(len({patients[index] for index in share}) for share in shares) == len(images_each)
    assert shares == split_among_hospitals(labels, patients, hospitals, skew, seed)


def label_counts(skew, seed=0, images=1000):
    labels = np.arange(images) % 5
    shares = split_among_hospitals(labels.tolist(), [str(at) for at in range(images)], 10, skew, seed)
    return np.array([np.bincount(labels[share], minlength=5) for share in shares])


def test_no_skew_is_even_even_with_remainders():
    assert (label_counts(None) == 20).all()
    assert label_counts(None, images=60).sum(axis=1).tolist() == [6] * 10


@pytest.mark.parametrize("skew", [0.3, 10])
def test_proportions_vary_as_the_dirichlet_distribution_says(skew):
    proportions = np.array([label_counts(skew, seed) for seed in range(20)]) / 200
    assert proportions.var() == pytest.approx(0.1 * 0.9 / (10 * skew + 1), rel=0.2)


@pytest.mark.parametrize(
    ("hospitals", "skew", "message"),
    [
        (3, None, "too few patients"),
        (0, None, "from 1 to 100"),
        (101, None, "from 1 to 100"),
        *[(2, skew, "positive number") for skew in (0, -1, math.nan, math.inf)],
    ],
)
def test_impossible_splits_are_refused(hospitals, skew, message):
    with pytest.raises(ConferraError, match=message):
        split_among_hospitals([0, 1, 0], ["a", "b", "a"], hospitals, skew, 0)
