"""The two U-Nets that nnU-Net v2 plans, in 2D or 3D: with a plain encoder, or with a residual one.

Isensee et al., "nnU-Net", Nature Methods 2021, and "nnU-Net revisited", MICCAI 2024. The parts have the names that
nnU-Net's checkpoints give their weights.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.winograd.layers import Conv2d, Conv3d

_ByDimensions = dict[int, Callable[..., nn.Module]]
_CONVOLUTION: _ByDimensions = {2: Conv2d, 3: Conv3d}
_UPSAMPLING: _ByDimensions = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
_POOLING: _ByDimensions = {2: nn.AvgPool2d, 3: nn.AvgPool3d}
_CHANNELS_LAST = {2: torch.channels_last, 3: torch.channels_last_3d}
_EPSILON = 1e-5


class Level(NamedTuple):
    """One resolution of the U-Net."""

    width: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    """The step down from the level above."""
    blocks: int
    """The encoder's convolutions, or its residual blocks."""
    decoder_blocks: int
    """The decoder's convolutions. The deepest level has none."""


class _InstanceNorm(nn.Module):
    """Instance normalisation that keeps the channels last in memory, where convolutions are fastest.

    torch's own moves them. Its group normalisation does not, but loses the variance of a nearly flat window, such as
    one of air, to rounding.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        space = tuple(range(2, features.ndim))
        by_channel = (-1, *[1] * len(space))
        centred = features - features.mean(space, keepdim=True)
        variance = centred.square().mean(space, keepdim=True)
        scale = self.weight.view(by_channel) * (variance + _EPSILON).rsqrt()
        return torch.addcmul(self.bias.view(by_channel), centred, scale)


class _NormalisedConvolution(nn.Module):
    """A convolution, then instance normalisation, then a leaky ReLU unless a sum comes first.

    The normalisation would cancel a bias, so the convolution has none.
    """

    def __init__(
        self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] | int = 1, activated: bool = True
    ) -> None:
        super().__init__()
        padding = [side // 2 for side in kernel]
        self.conv = _CONVOLUTION[len(kernel)](inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = _InstanceNorm(outputs)
        self._activated = activated

    def forward(self, features: Tensor) -> Tensor:
        normalised: Tensor = self.norm(self.conv(features))
        return functional.leaky_relu_(normalised) if self._activated else normalised


class _ResidualBlock(nn.Module):
    """Two convolutions beside a shortcut, which is pooled and projected where the block changes the shape."""

    def __init__(self, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] | None = None) -> None:
        super().__init__()
        self.conv1 = _NormalisedConvolution(inputs, outputs, kernel, stride or 1)
        self.conv2 = _NormalisedConvolution(outputs, outputs, kernel, activated=False)
        self.skip = nn.Sequential()
        if stride and max(stride) > 1:
            self.skip.append(_POOLING[len(kernel)](stride))
        if inputs != outputs:
            self.skip.append(_NormalisedConvolution(inputs, outputs, [1] * len(kernel), activated=False))

    def forward(self, features: Tensor) -> Tensor:
        return functional.leaky_relu_(self.conv2(self.conv1(features)) + self.skip(features))


class _Encoder(nn.Module):
    def __init__(self, inputs: int, levels: Sequence[Level], residual: bool) -> None:
        super().__init__()
        self.stem = nn.Sequential()
        if residual:
            self.stem.append(_NormalisedConvolution(inputs, levels[0].width, levels[0].kernel))
            inputs = levels[0].width
        block = _ResidualBlock if residual else _NormalisedConvolution
        self.stages = nn.ModuleList()
        for level in levels:
            first = block(inputs, level.width, level.kernel, level.stride)
            others = [block(level.width, level.width, level.kernel) for _ in range(level.blocks - 1)]
            self.stages.append(nn.Sequential(first, *others))
            inputs = level.width

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.stem(images)
        skips = []
        for stage in self.stages:
            features = stage(features)
            skips.append(features)
        return skips


class _Decoder(nn.Module):
    def __init__(self, outputs: int, levels: Sequence[Level]) -> None:
        super().__init__()
        dimensions = len(levels[0].kernel)
        self.transpconvs = nn.ModuleList()
        self.stages = nn.ModuleList()
        for level, below in zip(levels[-2::-1], levels[:0:-1], strict=True):
            self.transpconvs.append(_UPSAMPLING[dimensions](below.width, level.width, below.stride, below.stride))
            widths = [2 * level.width] + [level.width] * (level.decoder_blocks - 1)
            convolutions = [_NormalisedConvolution(width, level.width, level.kernel) for width in widths]
            self.stages.append(nn.Sequential(*convolutions))
        self.head = _CONVOLUTION[dimensions](levels[0].width, outputs, 1)

    def forward(self, skips: list[Tensor]) -> Tensor:
        features = skips.pop()
        for upsample, stage in zip(self.transpconvs, self.stages, strict=True):
            features = stage(torch.cat([upsample(features), skips.pop()], 1))
        logits: Tensor = self.head(features)
        return logits


class PlannedUNet(nn.Module):
    """Takes images of shape (batch, channel, *space), of any size, and gives logits of that size."""

    def __init__(self, inputs: int, outputs: int, levels: Sequence[Level], residual: bool) -> None:
        super().__init__()
        self.encoder = _Encoder(inputs, levels, residual)
        self.decoder = _Decoder(outputs, levels)
        self._stride = [math.prod(steps) for steps in zip(*(level.stride for level in levels), strict=True)]

    def forward(self, images: Tensor) -> Tensor:
        shape = images.shape[2:]
        padding = []
        for size, stride in zip(reversed(shape), reversed(self._stride), strict=True):
            padding += [0, -size % stride]
        padded = functional.pad(images, padding).contiguous(memory_format=_CHANNELS_LAST[len(shape)])
        logits: Tensor = self.decoder(self.encoder(padded))
        unpadded = (slice(None), slice(None), *(slice(size) for size in shape))
        return logits[unpadded]
