"""Changes to weights as small whole numbers on one scale, which add up with or without masks."""

import hashlib
from dataclasses import dataclass

import torch

from federation.messages import Tensors
from federation.protocol import Problem, RefusalError

#: Travels with the numbers: the most that any of them can be. Its total shows whether theirs has wrapped.
REACH = "reach"
#: With more, their roundings would drown an 8-bit total.
MOST_NARROW_HOSPITALS = 32
#: The steps from no change to the limit. Rounding up may add one for each hospital, so some room is left.
_NARROW_STEPS, _WIDE_STEPS = 112, 4096


@dataclass(frozen=True)
class Grid:
    #: A hospital's change to a weight is cut off here.
    limit: float
    #: The images that are expected in the total.
    images: int
    is_wide: bool

    @property
    def dtype(self) -> torch.dtype:
        return torch.int16 if self.is_wide else torch.int8

    @property
    def _steps(self) -> int:
        return _WIDE_STEPS if self.is_wide else _NARROW_STEPS

    @property
    def _unit(self) -> float:
        return self.limit * self.images / self._steps

    def zeros(self, shapes: dict[str, torch.Size]) -> Tensors:
        numbers = {name: torch.zeros(shape, dtype=self.dtype) for name, shape in shapes.items()}
        return numbers | {REACH: torch.tensor([0])}

    def rounded(self, changes: Tensors, images: int, seed: str) -> Tensors:
        """From changes that are multiplied by `images`. Each goes up or down by chance, so none is biased."""
        dice = torch.Generator().manual_seed(int.from_bytes(hashlib.sha256(seed.encode()).digest()[:7]))
        reach, numbers = -(-self._steps * images // self.images), {}
        most = min(reach, torch.iinfo(self.dtype).max)
        for name, change in changes.items():
            if not change.sum().isfinite():
                raise RefusalError(Problem.BAD_VALUES, f"The update's {name} holds NaN or infinity.")
            steps = torch.rand(change.shape, generator=dice).add_(change, alpha=1 / self._unit)
            numbers[name] = steps.floor_().clamp_(-most, most).to(self.dtype)
        return numbers | {REACH: torch.tensor([reach])}

    def holds(self, total: Tensors) -> bool:
        return int(total[REACH]) <= torch.iinfo(self.dtype).max

    def restored(self, total: Tensors) -> Tensors:
        return {name: each * self._unit for name, each in total.items() if name != REACH}
