"""A 3D residual U-Net. Its BatchNorm folds into the convolutions, so at inference it is local."""

import copy
import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

Region = tuple[slice, ...]
_BLOCK_REACH = 2
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


class _Normalised(nn.Module):
    def __init__(self, convolution: nn.Conv3d | nn.ConvTranspose3d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm: nn.Module = nn.BatchNorm3d(convolution.out_channels)

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Ends with a ReLU. Once folded, it may write its result over `shortcut`."""
        layer, folded = self.convolution, isinstance(self.norm, nn.Identity)
        if folded and not layer.transposed and features.is_cpu and _HAS_ONEDNN and not torch.is_grad_enabled():
            # One pass over memory in place of three. For a small tile, torch would also pick a far slower kernel.
            convolution = (features, layer.weight, layer.bias, (1, 1, 1), layer.stride, (1, 1, 1), 1)
            if shortcut is None:
                fused = torch.ops.mkldnn._convolution_pointwise(*convolution, "relu", [], "")
            else:
                fused = torch.ops.mkldnn._convolution_pointwise_.binary(
                    shortcut, *convolution, "add", 1, "relu", [], ""
                )
            return cast(Tensor, fused)
        output: Tensor = self.norm(layer(features))
        return (output if shortcut is None else output.add_(shortcut)).relu_()

    def fold(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm3d)
        transposed = isinstance(self.convolution, nn.ConvTranspose3d)
        self.convolution, self.norm = fuse_conv_bn_eval(self.convolution, self.norm, transposed), nn.Identity()


def _convolution(inputs: int, outputs: int, stride: Sequence[int] = (1, 1, 1)) -> _Normalised:
    x, y, z = stride
    return _Normalised(nn.Conv3d(inputs, outputs, 3, (x, y, z), padding=1, bias=False))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.second(self.first(features), features)
        return output


class Segmenter(nn.Module):
    """Level `i` has `widths[i]` channels and `blocks[i]` blocks down, and one up. `strides` lie between levels."""

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], strides: Sequence[Sequence[int]]
    ) -> None:
        super().__init__()
        self.stride = tuple(math.prod(step[axis] for step in strides) for axis in range(3))
        self._strides = strides
        self.radius = tuple(_radius([step[axis] for step in strides], blocks) for axis in range(3))
        entries = zip((inputs, *widths[:-1]), widths, ((1, 1, 1), *strides), strict=True)
        self.downs = nn.ModuleList(_convolution(*entry) for entry in entries)
        self.encoders = nn.ModuleList(
            nn.Sequential(*(_Residual(width) for _ in range(count)))
            for width, count in zip(widths, blocks, strict=True)
        )
        self.ups = nn.ModuleList(
            _Normalised(nn.ConvTranspose3d(coarse, fine, (x, y, z), (x, y, z), bias=False))
            for fine, coarse, (x, y, z) in zip(widths, widths[1:], strides, strict=False)
        )
        self.decoders = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], outputs, 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, images: Tensor, wanted: Region = ()) -> Tensor:
        """Logits, for (batch, channel, x, y, z) whose sides are multiples of `stride`.

        If only a region is `wanted`, the way up leaves out what that region does not depend on.
        """
        features, skips = images.contiguous(memory_format=torch.channels_last_3d), []
        for down, encoder in zip(self.downs, self.encoders, strict=True):
            skips.append(features := encoder(down(features)))
        skips.pop()
        # From the finest level down: what each computes, and which part of that the one above needs.
        crops = []
        for skip, stride in zip(skips, self._strides, strict=True):
            computed, inner, wanted = _crop(wanted, skip.shape[2:], stride)
            crops.append((computed, inner))
        features = features[:, :, *wanted]
        for up, decoder, (computed, inner) in reversed(list(zip(self.ups, self.decoders, crops, strict=True))):
            features = features.contiguous(memory_format=torch.channels_last_3d)
            features = decoder(up(features, skips.pop()[:, :, *computed]))[:, :, *inner]
        logits: Tensor = self.head(features)
        return logits

    def folded(self) -> "Segmenter":
        """A faster copy for inference, with the same results."""
        network = copy.deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, _Normalised):
                module.fold()
        return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload, no-any-return]


def _crop(wanted: Region, shape: Sequence[int], stride: Sequence[int]) -> tuple[Region, Region, Region]:
    """What a level must compute for `wanted`; where `wanted` lies in that; and what it needs of the level below."""
    computed, inner, below = [], [], []
    for part, size, step in zip(wanted, shape, stride, strict=False):
        first, last = max(0, part.start - _BLOCK_REACH) // step, -(-min(size, part.stop + _BLOCK_REACH) // step)
        computed.append(slice(first * step, last * step))
        inner.append(slice(part.start - first * step, part.stop - first * step))
        below.append(slice(first, last))
    return tuple(computed), tuple(inner), tuple(below)


def _radius(strides: Sequence[int], blocks: Sequence[int]) -> int:
    """A bound on how far an output sees along one axis."""
    radius, size = 1 + 2 * blocks[0], 1
    for stride, count in zip(strides, blocks[1:], strict=True):
        # On the way down and in this level's blocks; on the way up and in the block of the level above.
        radius += size + 2 * count * size * stride + (stride - 1) * size + 2 * size
        size *= stride
    return radius
