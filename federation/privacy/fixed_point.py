"""An update as integers that wrap around, which is what masks need."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from federation.errors import ConferraError
from federation.messages import Layout, Tensors

#: The step of a value that travels in 64 bits.
WIDE_STEP = 2.0**-24
#: Small enough for a chunk and its keystream to stay in the processor's cache.
_CHUNK_BYTES = 2**18
#: Widest first, so that every run is aligned.
_WORDS = (torch.int64, torch.int32, torch.int16, torch.int8)


class Codec:
    """Lays tensors out as bytes: a run of words of each width, each run ending in its own checksum.

    A tensor whose first name has a bound takes 32 bits a value. No total of `hospitals` updates can wrap.
    Tensors of 8 or 16 bits keep their width, and their sender answers for their total.
    """

    def __init__(self, layout: Layout, bounds: Mapping[str, float], hospitals: int) -> None:
        self._layout, self._hospitals = layout, hospitals
        self._bounds = {name: bounds[root] for name in layout if (root := name.split("/")[0]) in bounds}
        counts = Counter(dict.fromkeys(_WORDS[:2], 0))
        for name, (shape, _) in layout.items():
            counts[self._word(name)] += shape.numel()
        self._run_bytes = {word: word.itemsize * (counts[word] + 1) for word in _WORDS if word in counts}
        self.size = sum(self._run_bytes.values())

    def encode(self, tensors: Tensors) -> torch.Tensor:
        data = torch.zeros(self.size, dtype=torch.uint8)
        for name, words, step in self._places(data):
            values = tensors[name].flatten()
            if values.is_floating_point() and values.numel():
                values = (values / step).round_()
                # Written so that a NaN fails too.
                if not torch.stack(values.aminmax()).abs().max() <= self._largest(words.dtype):
                    raise ConferraError(f"The update's {name} is too large to be added up, or is NaN.")
            words.copy_(values)
        for run in self._runs(data):
            run[-1] = run.sum(dtype=run.dtype)
        return data

    def decode(self, data: torch.Tensor) -> Tensors:
        if any(run[-1] != run[:-1].sum(dtype=run.dtype) for run in self._runs(data)):
            raise ConferraError("The total does not match its checksum.")
        tensors = {}
        for name, words, step in self._places(data):
            shape, dtype = self._layout[name]
            values = words.to(dtype, copy=True)
            tensors[name] = (values.mul_(step) if dtype.is_floating_point else values).view(shape)
        return tensors

    def add(self, total: torch.Tensor, data: torch.Tensor) -> None:
        for run, other in zip(self._runs(total), self._runs(data), strict=True):
            run += other

    def mask(self, data: torch.Tensor, keys: Iterable[tuple[bytes, int]]) -> None:
        add_keystreams(self._runs(data), keys)

    def _runs(self, data: torch.Tensor) -> list[np.ndarray]:
        parts = zip(self._run_bytes, data.split(list(self._run_bytes.values())), strict=True)
        return [part.numpy().view(f"<i{word.itemsize}") for word, part in parts]

    def _word(self, name: str) -> torch.dtype:
        dtype = self._layout[name][1]
        return dtype if dtype in _WORDS[2:] else torch.int32 if name in self._bounds else torch.int64

    def _largest(self, dtype: torch.dtype) -> float:
        # The margin covers the rounding of this very comparison.
        return 0.999 * torch.iinfo(dtype).max / self._hospitals

    def _places(self, data: torch.Tensor) -> Iterator[tuple[str, torch.Tensor, float]]:
        rest = dict(zip(self._run_bytes, map(torch.from_numpy, self._runs(data)), strict=True))
        for name in sorted(self._layout):
            bound, count = self._bounds.get(name), self._layout[name][0].numel()
            run = self._word(name)
            step = WIDE_STEP if bound is None else bound / self._largest(torch.int32)
            yield name, rest[run][:count], step
            rest[run] = rest[run][count:]


def add_keystreams(runs: Iterable[np.ndarray], keys: Iterable[tuple[bytes, int]]) -> None:
    """Add (sign 1) or subtract (sign -1) each key's AES-256-CTR stream, in place. A key serves one vector."""
    streams = [
        (
            Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor(),
            np.add if sign > 0 else np.subtract,
        )
        for key, sign in keys
    ]
    zeros, buffer = memoryview(bytes(_CHUNK_BYTES)), bytearray(_CHUNK_BYTES + 16)
    for run in runs:
        length = _CHUNK_BYTES // run.itemsize
        for start in range(0, len(run), length):
            chunk = run[start : start + length]
            keystream = np.frombuffer(buffer, run.dtype, len(chunk))
            for stream, apply in streams:
                stream.update_into(zeros[: chunk.nbytes], buffer)
                apply(chunk, keystream, out=chunk)
