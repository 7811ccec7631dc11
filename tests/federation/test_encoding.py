import random

import safetensors.torch
import torch

from federation.messages import _TYPES, digest_of, encode, write_tensors


def test_tensors_are_encoded_in_the_very_bytes_of_safetensors(tmp_path):
    """The names of model versions and of cached features are digests of them."""
    chooser = random.Random(0)
    for count in range(40):
        tensors = {}
        for number in range(count):
            shape = chooser.choices([0, 1, 1, 2, 3, 70], k=chooser.randrange(4))
            values = torch.arange(torch.Size(shape).numel()).view(shape).to(chooser.choice(list(_TYPES)))
            tensors[f"{chooser.choice(['a', 'B', 'é', 'a/b', chr(34)])}{number}"] = values
            if shape:
                tensors[f"view {number}"] = values.transpose(0, -1)[1::2]
        dense = {name: each.clone(memory_format=torch.contiguous_format) for name, each in tensors.items()}
        expected = safetensors.torch.save(dense)
        assert encode(tensors) == expected
        assert write_tensors(tmp_path / "file", tensors) == digest_of(expected)
        assert (tmp_path / "file").read_bytes() == expected
