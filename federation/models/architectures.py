"""Pretrained backbones, all seen the same way: an image in, a feature map per stage out."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import timm
import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from federation.messages import Tensors
from federation.models.necks.base import NECK, Findings, Neck
from federation.models.necks.catalogue import neck_from
from federation.plan import INPUT_SIZE, ArchitectureName

_PATCH = 14


@dataclass(frozen=True)
class Architecture:
    timm_name: str
    stages: tuple[int, ...]
    widths: tuple[int, ...]
    learning_rate: float
    is_transformer: bool = False
    #: Its model versions store the backbone's weights in 8 bits.
    is_int8: bool = False
    #: Trained in bfloat16 where that is native: it was measured to be faster and to reach the same loss.
    trains_mixed: bool = False
    #: Likewise a node's features: opinions were measured to move very little.
    extracts_mixed: bool = False

    @property
    def head_features(self) -> int:
        return sum(self.widths)

    @property
    def features(self) -> int:
        return self.head_features * (2 if self.is_transformer else 1)


ARCHITECTURES = {
    ArchitectureName.DINOV2_S: Architecture(
        "vit_small_patch14_dinov2.lvd142m",
        (1, 3, 5, 7, 9, 11),
        (384,) * 6,
        2e-6,
        is_transformer=True,
        trains_mixed=True,
        extracts_mixed=True,
    ),
    ArchitectureName.RESNET18: Architecture(
        "resnet18.a1_in1k", (1, 2, 3, 4), (64, 128, 256, 512), 1e-4, trains_mixed=True, extracts_mixed=True
    ),
    ArchitectureName.RESNET50: Architecture("resnet50.a1_in1k", (1, 2, 3, 4), (256, 512, 1024, 2048), 5e-5),
    ArchitectureName.DENSENET121: Architecture(
        "densenet121.ra_in1k", (1, 2, 3, 4), (256, 512, 1024, 1024), 2e-5
    ),
    ArchitectureName.MOBILENET: Architecture(
        "mobilenetv3_large_100.ra_in1k", (1, 2, 3, 4), (24, 40, 112, 960), 5e-5, trains_mixed=True
    ),
    ArchitectureName.VGG16: Architecture("vgg16.tv_in1k", (1, 2, 3, 4), (128, 256, 512, 512), 1e-5),
    ArchitectureName.INCEPTION: Architecture(
        "inception_v3.tv_in1k", (1, 2, 3, 4), (192, 288, 768, 2048), 2e-5
    ),
    ArchitectureName.EDGE: Architecture(
        "mobilenetv3_small_100.lamb_in1k", (1, 2, 3, 4), (16, 24, 48, 576), 5e-5, is_int8=True
    ),
}


class Stages(NamedTuple):
    maps: list[Tensor]
    class_tokens: list[Tensor]
    #: A neck's, which the head then reads in place of the maps.
    findings: Findings | None = None

    def pooled(self) -> Tensor:
        """What the head reads: channel means only, so that Grad-CAM can place all of a score."""
        maps = [self.findings.evidence] if self.findings else self.maps
        return torch.cat([stage.mean((2, 3)) for stage in maps], dim=1)

    def features(self) -> Tensor:
        """What the gate reads, and after that a neck's scores.

        Class tokens tell one scanner from another better than the means do.
        """
        means = [stage.mean((2, 3)) for stage in self.maps]
        return torch.cat([*means, *self.class_tokens, *([self.pooled()] if self.findings else [])], dim=1)

    def on_one_grid(self) -> Tensor:
        grid = self.maps[-2].shape[-1]
        return torch.cat([functional.adaptive_avg_pool2d(stage, grid) for stage in self.maps], dim=1)


def _is_training_mixed(device_type: str = "cpu") -> bool:
    return torch.is_grad_enabled() and torch.is_autocast_enabled(device_type)


class _ExactConvolution(nn.Conv2d):
    """Trained in float32: pixels need the digits, and depthwise gradients are slower in bfloat16."""

    def forward(self, maps: Tensor) -> Tensor:
        device_type = "cuda" if maps.is_cuda else "cpu"
        if not _is_training_mixed(device_type):
            return super().forward(maps)
        with torch.autocast(device_type, enabled=False):
            return super().forward(maps.float())


class _Attention(Attention):
    @property  # type: ignore[misc]
    def fused_attn(self) -> bool:
        """In bfloat16, torch's fused kernel is slower than the plain products."""
        return not _is_training_mixed()


class _PointwiseLinear(nn.Linear):
    """The same product as a 1x1 convolution, which oneDNN runs twice as fast as MKL does on AMD."""

    def forward(self, tokens: Tensor) -> Tensor:
        if not tokens.is_cpu or _is_training_mixed():
            return super().forward(tokens)
        column = tokens.unsqueeze(2).permute(0, 3, 1, 2)
        return (
            functional.conv2d(column, self.weight[:, :, None, None], self.bias).permute(0, 2, 3, 1).squeeze(2)
        )


class _Uninitialised(TorchFunctionMode):
    """Even on the meta device, initialising weights takes most of the time that building a network does."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return function(*args, **(kwargs or {}))


class Backbone(nn.Module):
    """Takes N x 3 x H x W in [0, 1]. It stays in eval mode even while it is trained.

    So BatchNorm keeps its pretrained statistics, which small batches of skewed labels would spoil.
    """

    def __init__(
        self, name: ArchitectureName, weights_file: str | None = None, pixels: int = INPUT_SIZE
    ) -> None:
        super().__init__()
        self.architecture = ARCHITECTURES[name]
        self.pixels = pixels - pixels % _PATCH if self.architecture.is_transformer else pixels
        options: dict[str, Any] = (
            {
                "img_size": INPUT_SIZE,
                "num_classes": 0,
                "weight_init": "skip",
                "dynamic_img_size": self.pixels != INPUT_SIZE,
            }
            if self.architecture.is_transformer
            else {"features_only": True, "out_indices": self.architecture.stages}
        )
        self.body = timm.create_model(
            self.architecture.timm_name,
            pretrained=weights_file is not None,
            pretrained_cfg_overlay={"file": weights_file},
            **options,
        )
        for module in self.body.modules():
            if type(module) is nn.Linear:
                module.__class__ = _PointwiseLinear
            elif type(module) is Attention:
                module.__class__ = _Attention
            elif type(module) is nn.Conv2d and (module.groups > 1 or module.in_channels == 3):
                module.__class__ = _ExactConvolution
        colours = timm.get_pretrained_cfg(self.architecture.timm_name)
        assert colours is not None
        self.colour_mean = nn.Buffer(torch.tensor(colours.mean).view(3, 1, 1))
        self.colour_deviation = nn.Buffer(torch.tensor(colours.std).view(3, 1, 1))
        self.neck: Neck | None = None
        self.eval().requires_grad_(False)

    @classmethod
    def from_tensors(cls, name: ArchitectureName, tensors: Tensors, pixels: int = INPUT_SIZE) -> "Backbone":
        # On the meta device nothing is drawn at random, so a missing weight cannot go unnoticed.
        with torch.device("meta"), _Uninitialised():
            backbone = cls(name, pixels=pixels)
        if neck := {path.removeprefix(NECK): each for path, each in tensors.items() if path.startswith(NECK)}:
            backbone.neck = neck_from(neck, backbone.architecture.widths, len(neck["offsets"]))
        backbone.load_state_dict(tensors, assign=True)
        return backbone.to(best_device())

    @classmethod
    @cache
    def parameter_shapes(cls, name: ArchitectureName) -> dict[str, torch.Size]:
        with torch.device("meta"):
            return {path: parameter.shape for path, parameter in cls(name).named_parameters()}

    def head_inputs(self, features: Tensor) -> Tensor:
        """The part of `Stages.features` that is `Stages.pooled`."""
        if self.neck is None:
            return features[..., : self.architecture.head_features]
        return features[..., -len(self.neck.offsets) :]

    def forward(self, images: Tensor) -> Stages:
        stages = self._mixed_stages(images) if self._trains_mixed(images) else self._stages(images)
        return stages if self.neck is None else stages._replace(findings=self.neck(images, stages.maps))

    def for_head(self, images: Tensor) -> Stages:
        """Without the stages, if only the gate would read them."""
        if self.neck is None or self.neck.reads_stages:
            stages: Stages = self(images)
            return stages
        return Stages([], [], self.neck(images, []))

    def _trains_mixed(self, images: Tensor) -> bool:
        """Opinions and explanations never do: their weights take no gradients."""
        return (
            self.architecture.trains_mixed
            and torch.is_grad_enabled()
            and any(parameter.requires_grad for parameter in self.body.parameters())
            and (has_native_bfloat16() if images.is_cpu else torch.cuda.is_bf16_supported(False))
        )

    def _mixed_stages(self, images: Tensor) -> Stages:
        """Only the body's products are in bfloat16. Weights, their gradients, heads and losses are not."""
        with torch.autocast(images.device.type, torch.bfloat16):
            stages = self._stages(images)
        return stages._replace(maps=[stage.float() for stage in stages.maps])

    def _stages(self, images: Tensor) -> Stages:
        if self.pixels != INPUT_SIZE:
            images = functional.interpolate(images, self.pixels, mode="bilinear", antialias=True)
        images = ((images - self.colour_mean) / self.colour_deviation).contiguous(
            memory_format=torch.channels_last
        )
        if not self.architecture.is_transformer:
            return Stages(self.body(images), [])
        blocks = self.body.forward_intermediates(  # type: ignore[operator]
            images,
            indices=list(self.architecture.stages),
            norm=True,
            output_fmt="NLC",
            return_prefix_tokens=True,
            intermediates_only=True,
        )
        side = round(blocks[0][0].shape[1] ** 0.5)
        return Stages(
            [patches.unflatten(1, (side, side)).permute(0, 3, 1, 2) for patches, _ in blocks],
            [prefix[:, 0] for _, prefix in blocks],
        )


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_native_bfloat16() -> bool:
    """On other processors bfloat16 is emulated, and slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()
