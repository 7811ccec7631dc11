"""Sums by patient, where a patient may have many images."""

import hashlib
from collections.abc import Sequence

import torch
from torch import Tensor

from federation.evaluation.scored import numbered
from federation.messages import Message, encode
from federation.node.samples import Sample

LIGHTEST, HEAVIEST = 0.5, 1.5


def patient_numbers(samples: Sequence[Sample]) -> Tensor:
    """For each image, its patient's place among these patients."""
    return numbered([sample.patient for sample in samples])


def secret_weights(request: Message, samples: Sequence[Sample], count: int) -> Tensor:
    """Two sums under different such weights never cancel down to the few patients in whom they differ.

    They are the same only for the same request and images, and the hub has none of the images' hashes.
    """
    secret = encode(request.tensors()) + "".join(sample.picture for sample in samples).encode()
    words = memoryview(hashlib.shake_256(secret).digest(2 * count)).cast("H")
    return LIGHTEST + (HEAVIEST - LIGHTEST) * torch.tensor(words.tolist(), dtype=torch.float64) / 2**16
