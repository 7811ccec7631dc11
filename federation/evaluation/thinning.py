"""Which patients a node may describe more finely than by label and fold, where no roll call protects them.

Of patients who are also in a coarser total, it describes whole fives, and always leaves out five or more. So
a part, the total less all parts, and the change in a part's size between runs are each of nobody or of at
least MIN_CELL patients, however many hospitals are added up.
"""

import hashlib
from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor

from federation.node.samples import Sample
from federation.plan import MIN_CELL

#: Of an undivided set, five to nine patients are left out.
TYPICALLY_LEFT_OUT = MIN_CELL + MIN_CELL // 2


def thinned(samples: Sequence[Sample], whole: Tensor, parts: Sequence[Tensor]) -> list[Tensor]:
    """`whole` is a mask over `samples`, and `parts` are disjoint masks within it."""
    members = [_shuffled(_among(samples, part)) for part in parts]
    sizes = [len(patients) // MIN_CELL * MIN_CELL for patients in members]
    everyone = len({sample.patient for sample in _among(samples, whole)})
    while any(sizes) and everyone - sum(sizes) < MIN_CELL:
        sizes[sizes.index(max(sizes))] -= MIN_CELL
    kept = [set(patients[:size]) for patients, size in zip(members, sizes, strict=True)]
    return [
        part & torch.tensor([sample.patient in patients for sample in samples], dtype=torch.bool)
        for part, patients in zip(parts, kept, strict=True)
    ]


def thinned_with_boxes(samples: Sequence[Sample]) -> list[Sample]:
    """The patients with a box are thinned, and as large a share of the others goes, for a fair precision."""
    with_boxes = {sample.patient for sample in samples if sample.boxes}
    whole = torch.tensor([sample.patient in with_boxes for sample in samples], dtype=torch.bool)
    kept = {sample.patient for sample in _among(samples, thinned(samples, whole, [whole])[0])}
    others = _shuffled(_among(samples, ~whole))
    kept.update(others[: round(len(others) * len(kept) / max(len(with_boxes), 1))])
    return [sample for sample in samples if sample.patient in kept]


def _among(samples: Sequence[Sample], rows: Tensor) -> list[Sample]:
    return list(compress(samples, rows.tolist()))


def _shuffled(samples: Sequence[Sample]) -> list[str]:
    """In an order that only someone with all these images knows, and that any change to them draws afresh."""
    secret = hashlib.sha256("".join(sorted(sample.picture for sample in samples)).encode()).digest()
    # By picture and not by id, since an image without one takes its id from where it lies.
    firsts = {sample.patient: sample.picture for sample in sorted(samples, key=lambda each: each.picture)}
    return sorted(firsts, key=lambda patient: hashlib.sha256(secret + firsts[patient].encode()).digest())
