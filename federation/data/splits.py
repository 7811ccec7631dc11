"""Splits that keep each patient's images together."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from federation.data.patients import patient_key
from federation.errors import ConferraError

FOLDS = 5
ALL_FOLDS = tuple(range(FOLDS))
#: For strategies that cannot hold out each fold in turn.
HELD_OUT, TRAINED_ON = ALL_FOLDS[:1], ALL_FOLDS[1:]
TRAINED_SHARE = len(TRAINED_ON) / FOLDS
MAX_HOSPITALS = 100

#: The indices of one patient's images.
_Patient = list[int]


def fold_of(patient: str) -> int:
    """A patient's fold: the same on every machine, however the id is spelt, whoever else is in the data."""
    digest = hashlib.sha256(patient_key(patient).encode()).digest()
    return int.from_bytes(digest[:8], "big") % FOLDS


def split_among_hospitals(
    labels: Sequence[int], patients: Sequence[str], hospitals: int, skew: float | None, seed: int
) -> list[list[int]]:
    """Each hospital's image indices, ascending.

    Every label is divided in proportions drawn from a Dirichlet distribution of concentration `skew`
    (smaller is more uneven), or evenly for None. A patient goes whole, under their commonest label.
    """
    if not 1 <= hospitals <= MAX_HOSPITALS:
        raise ConferraError(f"The number of hospitals must be from 1 to {MAX_HOSPITALS}, not {hospitals}.")
    if skew is not None and not (math.isfinite(skew) and skew > 0):
        raise ConferraError(f"The skew must be a positive number, such as 0.3, not {skew}.")
    by_label = _patients_by_label(labels, patients)
    if (count := sum(map(len, by_label))) < hospitals:
        raise ConferraError(
            f"There are too few patients ({count}) for {hospitals} hospitals to have one each."
        )

    random = np.random.default_rng(seed % 2**64)
    shares: list[list[_Patient]] = [[] for _ in range(hospitals)]
    for group in by_label:
        # The cap keeps the draw from overflowing; the proportions are even long before it.
        proportions = (
            np.full(hospitals, 1 / hospitals)
            if skew is None
            else random.dirichlet([min(skew, 1e12)] * hospitals)
        )
        _deal([group[at] for at in random.permutation(len(group))], proportions, shares)
    for share in shares:
        if not share:
            share.append(max(shares, key=len).pop())
    return [sorted(index for patient in share for index in patient) for share in shares]


def _patients_by_label(labels: Sequence[int], patients: Sequence[str]) -> list[list[_Patient]]:
    images_of = defaultdict(list)
    for index, (_, patient) in enumerate(zip(labels, patients, strict=True)):
        images_of[patient].append(index)
    groups = defaultdict(list)
    for images in images_of.values():
        [(label, _)] = Counter(labels[index] for index in images).most_common(1)
        groups[label].append(images)
    return [groups[label] for label in sorted(groups)]


def _deal(patients: Sequence[_Patient], proportions: np.ndarray, shares: list[list[_Patient]]) -> None:
    """Give each patient, largest first, to the hospital that is furthest below its quota of images."""
    # Ties go to the hospitals that hold least, or the first would get every label's remainder.
    order = np.argsort([sum(map(len, share)) for share in shares], kind="stable")
    owed = proportions[order] * sum(map(len, patients))
    for patient in sorted(patients, key=len, reverse=True):
        neediest = owed.argmax()
        shares[order[neediest]].append(patient)
        owed[neediest] -= len(patient)
