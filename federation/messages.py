"""Typed messages that hold tensors, and their one encoding: safetensors, never pickle."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Self

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError

from federation.errors import ConferraError
from federation.home import replacing

Tensors = dict[str, torch.Tensor]
Layout = dict[str, tuple[torch.Size, torch.dtype]]

#: Small enough to stay in the processor's cache between hashing and writing.
PIECE_BYTES = 2**18

_PLAIN_FIELDS = "__fields__"
#: In the order in which safetensors stores them.
_TYPES = {
    torch.int64: "I64",
    torch.float64: "F64",
    torch.float32: "F32",
    torch.int32: "I32",
    torch.bfloat16: "BF16",
    torch.float16: "F16",
    torch.uint16: "U16",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


class Message(BaseModel):
    """Fields are tensors, JSON values, other messages, or dictionaries of those."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    def tensors(self) -> Tensors:
        """Every tensor under its path, such as `head/weight`, and the other fields as one more."""
        found: Tensors = {}
        plain = _take_tensors(self.model_dump(), "", found)
        if plain:
            found[_PLAIN_FIELDS] = torch.frombuffer(bytearray(json.dumps(plain), "utf-8"), dtype=torch.uint8)
        return found

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        plain = tensors.get(_PLAIN_FIELDS)
        fields: dict[str, Any] = {} if plain is None else json.loads(plain.numpy().tobytes())
        for path, tensor in tensors.items():
            if path != _PLAIN_FIELDS:
                *parents, name = path.split("/")
                branch = fields
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[name] = tensor
        return cls.model_validate(fields)

    def to(self, device: torch.device) -> Self:
        tensors = self.tensors()
        return self.from_tensors(
            {name: each if name == _PLAIN_FIELDS else each.to(device) for name, each in tensors.items()}
        )


def _take_tensors(fields: dict[str, Any], prefix: str, found: Tensors) -> dict[str, Any]:
    plain = {}
    for name, value in fields.items():
        if isinstance(value, torch.Tensor):
            found[prefix + name] = value
        elif isinstance(value, dict) and value:
            if rest := _take_tensors(value, f"{prefix}{name}/", found):
                plain[name] = rest
        else:
            plain[name] = value
    return plain


def encode(tensors: Tensors) -> bytes:
    return b"".join(pieces_of(tensors))


def write_tensors(path: Path, tensors: Tensors) -> str:
    """Gives the file's digest."""
    with replacing(path) as file:
        return copy_hashed(pieces_of(tensors), file)


def digest_of_tensors(tensors: Tensors) -> str:
    hasher = hashlib.sha256()
    for piece in pieces_of(tensors):
        hasher.update(piece)
    return hasher.hexdigest()


def copy_hashed(pieces: Iterable[bytes | memoryview], file: IO[bytes]) -> str:
    hasher = hashlib.sha256()
    for piece in pieces:
        hasher.update(piece)
        file.write(piece)
    return hasher.hexdigest()


def pieces_of(tensors: Tensors) -> Iterator[bytes | memoryview]:
    """The very bytes that safetensors writes. It would copy each tensor three times, and hide a full disk."""
    order = list(_TYPES)
    names = sorted(tensors, key=lambda name: (order.index(tensors[name].dtype), name))
    header, end = {}, 0
    for name in names:
        tensor = tensors[name]
        span = [end, end := end + tensor.nbytes]
        header[name] = {"dtype": _TYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for name in names:
        if tensors[name].numel():
            flat = tensors[name].detach().cpu().contiguous().as_strided([tensors[name].numel()], [1])
            data = flat.view(torch.uint8).numpy().data
            yield from (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def packed(**parts: Tensors) -> Tensors:
    """Several messages for one file."""
    return {f"{part}:{name}": tensor for part, each in parts.items() for name, tensor in each.items()}


def part_of(parts: Tensors, part: str) -> Tensors:
    return {name.partition(":")[2]: tensor for name, tensor in parts.items() if name.startswith(f"{part}:")}


def read_tensors(file: Path) -> Tensors:
    """Mapped into memory, not copied."""
    try:
        return safetensors.torch.load_file(file)
    except (SafetensorError, KeyError) as error:
        raise ConferraError("The data is not a safetensors file.") from error


def decode(data: bytes) -> Tensors:
    return safetensors.torch.load(data)


def layout_of(tensors: Tensors) -> Layout:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}


def layout_bytes(layout: Layout) -> int:
    return sum(shape.numel() * dtype.itemsize for shape, dtype in layout.values())


def size_of(tensors: Tensors) -> int:
    return layout_bytes(layout_of(tensors))


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()
