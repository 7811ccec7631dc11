"""A backbone rebuilt for one job: the features of many images, with no gradients. Never for an opinion."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from federation.models.architectures import Backbone, Stages, has_native_bfloat16

_ONEDNN = torch.ops.mkldnn
#: Of a whole picture. oneDNN lays weights out for a size, and takes any other too.
_TOKENS = 257
_FUSED: dict[type, str] = {nn.ReLU: "relu", nn.Hardswish: "hardswish"}


class Extractor:
    """Takes the backbone's weights as they are now."""

    def __init__(self, backbone: Backbone) -> None:
        is_cpu = backbone.colour_mean.is_cpu
        is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        can_pack = is_cpu and is_x86 and torch.backends.mkldnn.is_available()
        is_rough = can_pack and backbone.architecture.extracts_mixed and has_native_bfloat16()
        precision = torch.bfloat16 if is_rough else torch.float32
        self._backbone = _packed(backbone, precision) if can_pack else backbone
        # Small batches stay in a processor's cache; a GPU wants large ones. Kernels are chosen by size,
        # so in bfloat16 an image goes alone, or its features would depend on its batch.
        self._at_once = 1 if is_rough else 4 if is_cpu else 64
        # Each core takes images of its own. Sharing a layer among them means waiting for the slowest at
        # every layer, which takes many times as long when other programs want the cores too.
        self._threads = torch.get_num_threads() if is_cpu else 1
        self._pool = ThreadPoolExecutor(self._threads, initializer=_use_one_core)
        #: Enough images to keep every core busy.
        self.batch_size = max(self._at_once, 4) * self._threads

    def __call__(self, images: Tensor) -> Tensor:
        parts = images.split(self._at_once)
        if self._threads == 1:
            return torch.cat([self._features(part) for part in parts])
        try:
            return torch.cat(list(self._pool.map(self._features, parts)))
        finally:
            # Threads that start later take the number that was set last.
            torch.set_num_threads(self._threads)

    @torch.no_grad()
    def _features(self, images: Tensor) -> Tensor:
        stages: Stages = self._backbone(images)
        return stages.features().cpu()


def _use_one_core() -> None:
    # A thread's first question sets it up, which would undo a number that was set before.
    torch.get_num_threads()
    torch.set_num_threads(1)


@torch.no_grad()
def _packed(backbone: Backbone, precision: torch.dtype) -> Backbone:
    """A copy that shares every weight that it does not replace."""
    shared = [(each, each) for each in chain(backbone.parameters(), backbone.buffers())]
    blocks = [(each, _Block(each, precision)) for each in backbone.body.modules() if isinstance(each, Block)]
    replaced = chain(shared, blocks, _packed_convolutions(backbone.body, precision))
    packed = copy.deepcopy(backbone, {id(old): new for old, new in replaced})
    if not blocks:
        packed.body.register_forward_hook(lambda body, images, maps: [stage.float() for stage in maps])
    return packed


def _packed_convolutions(body: nn.Module, precision: torch.dtype) -> Iterator[tuple[nn.Module, nn.Module]]:
    """In all our networks, a normalisation that is declared right after a convolution reads it alone."""
    for parent in body.modules():
        for first, second in pairwise(parent.children()):
            if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                activation = getattr(second, "act", nn.Identity())
                fused = _FUSED.get(type(activation))
                reads_pixels = first.in_channels == 3
                yield first, _Convolution(first, second, torch.float32 if reads_pixels else precision, fused)
                yield second, nn.Identity() if fused else activation


class _Convolution(nn.Module):
    def __init__(self, layer: nn.Conv2d, norm: Any, precision: torch.dtype, then: str | None) -> None:
        super().__init__()
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        weight, bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
        self._geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self._weight, self._bias, self._then = (
            _rounded(weight.detach(), precision),
            bias.detach(),
            then or "none",
        )

    def forward(self, maps: Tensor) -> Tensor:
        if not (weight := self._weight).is_mkldnn:
            self._weight = _ONEDNN._reorder_convolution_weight(weight, *self._geometry, maps.shape)
        result: Tensor = _ONEDNN._convolution_pointwise(
            maps.to(self._weight.dtype), self._weight, self._bias, *self._geometry, self._then, [], ""
        )
        return result


def _rounded(kernels: Tensor, precision: torch.dtype) -> Tensor:
    """Each tap makes up for the one before: they see much the same input, so errors would not average out."""
    if precision is kernels.dtype:
        return kernels
    taps, owed = [], kernels.new_zeros(())
    for tap in kernels.flatten(2).unbind(2):
        taps.append((tap + owed).to(precision))
        owed = tap + owed - taps[-1]
    return torch.stack(taps, 2).view(kernels.shape)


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
