"""A change to a backbone in 4 bits a weight, from which hub and nodes get the same weights, bit for bit."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from federation.messages import Message, Tensors, digest_of_tensors

#: So many neighbouring values share a scale.
_BLOCK = 64
#: Codes stand for the whole numbers from minus this to this.
_LARGEST = 7


class Delta(Message):
    #: By tensor, a row for each block, with two codes to a byte.
    codes: Tensors
    #: In bfloat16, so that a code times its scale is exact and no processor can round it otherwise.
    scales: Tensors

    @classmethod
    def between(cls, before: Tensors, after: Tensors) -> Self:
        """The nearest there is. Tensors that are the same in both are left out."""
        codes, scales = {}, {}
        for name, old in before.items():
            if not after[name].equal(old):
                change = (after[name] - old).flatten()
                blocks = functional.pad(change, (0, -len(change) % _BLOCK)).view(-1, _BLOCK)
                scales[name] = (blocks.abs().amax(1, keepdim=True) / _LARGEST).bfloat16()
                levels = blocks.div_(scales[name]).nan_to_num_(0).round_().clamp_(-_LARGEST, _LARGEST)
                low, high = levels.add_(_LARGEST).byte().chunk(2, 1)
                codes[name] = low | high << 4
        return cls(codes=codes, scales=scales)

    def applied_to(self, before: Tensors) -> Tensors:
        return before | {name: before[name] + self._change(name, before[name]) for name in self.codes}

    def leading_to(self, digest: str, held: Iterable[Tensors]) -> Tensors | None:
        """The backbone with that digest, if this change makes it from one of those that a node holds."""
        for before in filter(self._fits, held):
            after = self.applied_to({name: each.cpu() for name, each in before.items()})
            if digest_of_tensors(after) == digest:
                return after
        return None

    def _fits(self, backbone: Tensors) -> bool:
        def is_sized(name: str) -> bool:
            blocks, codes = -(-backbone[name].numel() // _BLOCK), self.codes[name]
            found = codes.dtype, codes.shape, self.scales[name].shape
            return found == (torch.uint8, (blocks, _BLOCK // 2), (blocks, 1))

        return self.scales.keys() == self.codes.keys() <= backbone.keys() and all(map(is_sized, self.codes))

    def _change(self, name: str, like: Tensor) -> Tensor:
        levels = torch.cat([self.codes[name] & 15, self.codes[name] >> 4], 1).float().sub_(_LARGEST)
        return levels.mul_(self.scales[name]).flatten()[: like.numel()].view(like.shape)
