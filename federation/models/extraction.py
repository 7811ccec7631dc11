"""A backbone rebuilt for one job: the features of many images, with no gradients. Never for an opinion."""

import copy
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from federation.models.architectures import Backbone, has_native_bfloat16

_ONEDNN = torch.ops.mkldnn
#: Of a whole picture. oneDNN lays weights out for a size, and takes any other too.
_TOKENS = 257


class Extractor:
    """Takes the backbone's weights as they are now.

    Only a transformer's products run in bfloat16: the other networks' features would move too far.
    """

    def __init__(self, backbone: Backbone) -> None:
        is_cpu = backbone.colour_mean.is_cpu
        is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        can_pack = is_cpu and is_x86 and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        is_rough = can_pack and backbone.architecture.is_transformer and has_native_bfloat16()
        precision = torch.bfloat16 if is_rough else torch.float32
        self._backbone = _packed(backbone, precision) if can_pack else backbone
        #: Small batches stay in a processor's cache; a GPU wants large ones. Kernels are chosen by size,
        #: so in bfloat16 an image goes alone, or its features would depend on its batch.
        self.batch_size = 1 if is_rough else 4 if is_cpu else 64

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        return torch.cat([self._backbone(part).features() for part in images.split(self.batch_size)]).cpu()


@torch.no_grad()
def _packed(backbone: Backbone, precision: torch.dtype) -> Backbone:
    """A copy that shares every weight that it does not replace."""
    shared = [(each, each) for each in chain(backbone.parameters(), backbone.buffers())]
    blocks = [(each, _Block(each, precision)) for each in backbone.body.modules() if isinstance(each, Block)]
    replaced = chain(shared, blocks, _packed_convolutions(backbone.body))
    return copy.deepcopy(backbone, {id(old): new for old, new in replaced})


def _packed_convolutions(body: nn.Module) -> Iterator[tuple[nn.Module, nn.Module]]:
    """In all our networks, a normalisation that is declared right after a convolution reads it alone."""
    for parent in body.modules():
        for first, second in pairwise(parent.children()):
            if type(first) is nn.Conv2d and isinstance(second, nn.BatchNorm2d):
                yield first, _Convolution(first, second)
                yield second, getattr(second, "act", nn.Identity())


class _Convolution(nn.Module):
    def __init__(self, layer: nn.Conv2d, norm: Any) -> None:
        super().__init__()
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
        self._geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self._weight, self._bias = weight.detach(), bias.detach()

    def forward(self, maps: Tensor) -> Tensor:
        if not self._weight.is_mkldnn:
            self._weight = _ONEDNN._reorder_convolution_weight(self._weight, *self._geometry, maps.shape)
        result: Tensor = _ONEDNN._convolution_pointwise(
            maps, self._weight, self._bias, *self._geometry, "none", [], ""
        )
        return result


class _Linear:
    """On weights that are laid out for oneDNN once. Sums are in float32 at any precision."""

    def __init__(self, weight: Tensor, bias: Tensor, precision: torch.dtype, then: str = "none") -> None:
        self._weight, self._bias = _ONEDNN._reorder_linear_weight(weight.to(precision), _TOKENS), bias
        self._then = then

    def __call__(self, tokens: Tensor) -> Tensor:
        result: Tensor = _ONEDNN._linear_pointwise(
            tokens.to(self._weight.dtype), self._weight, self._bias, self._then, [], "none"
        )
        return result


class _Block(nn.Module):
    """timm's, with each scale and shift folded into the layer beside it. The tokens stay in float32."""

    def __init__(self, block: Any, precision: torch.dtype) -> None:
        super().__init__()
        self._heads, self._epsilon = block.attn.num_heads, block.norm1.eps
        weight, bias = _after_norm(block.norm1, block.attn.qkv)
        for each in (weight, bias):
            each.chunk(3)[0].mul_(block.attn.scale)
        # Softmax ignores what all keys share, and large scores would lose digits.
        bias.chunk(3)[1].zero_()
        self._split = _Linear(weight, bias, precision)
        self._join = _Linear(*_before_scale(block.attn.proj, block.ls1.gamma), precision)
        self._widen = _Linear(*_after_norm(block.norm2, block.mlp.fc1), precision, then="gelu")
        self._narrow = _Linear(*_before_scale(block.mlp.fc2, block.ls2.gamma), precision)

    def forward(self, tokens: Tensor) -> Tensor:
        split = self._split(self._normalised(tokens)).unflatten(-1, (3, self._heads, -1))
        queries, keys, values = split.permute(2, 0, 3, 1, 4)
        # In bfloat16 this takes under half the time of torch's fused attention.
        attended = (queries @ keys.mT).softmax(-1) @ values
        tokens = tokens + self._join(attended.transpose(1, 2).flatten(2))
        return tokens.add_(self._narrow(self._widen(self._normalised(tokens))))

    def _normalised(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], eps=self._epsilon)


def _after_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    return layer.weight * norm.weight, layer.bias + layer.weight @ norm.bias


def _before_scale(layer: nn.Linear, scale: Tensor) -> tuple[Tensor, Tensor]:
    return layer.weight * scale[:, None], layer.bias * scale
