"""A 3D residual U-Net. Its BatchNorm folds into the convolutions, so at inference it is local."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class _Normalised(nn.Module):
    def __init__(self, convolution: nn.Conv3d | nn.ConvTranspose3d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm: nn.Module = nn.BatchNorm3d(convolution.out_channels)

    def forward(self, features: Tensor) -> Tensor:
        layer, folded = self.convolution, isinstance(self.norm, nn.Identity)
        if folded and not layer.transposed and features.is_cpu and torch.backends.mkldnn.is_available():
            # For one small tile, torch would pick its own kernel, which is several times slower than oneDNN's.
            return torch.mkldnn_convolution(features, layer.weight, layer.bias, (1, 1, 1), layer.stride, (1, 1, 1), 1)
        output: Tensor = self.norm(layer(features))
        return output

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
        output: Tensor = self.second(self.first(features).relu_()).add_(features).relu_()
        return output


class Segmenter(nn.Module):
    """Level `i` has `widths[i]` channels and `blocks[i]` blocks down, and one up. `strides` lie between levels."""

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], strides: Sequence[Sequence[int]]
    ) -> None:
        super().__init__()
        self.stride = tuple(math.prod(step[axis] for step in strides) for axis in range(3))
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

    def forward(self, images: Tensor) -> Tensor:
        """Logits, for (batch, channel, x, y, z) whose sides are multiples of `stride`."""
        features, skips = images.contiguous(memory_format=torch.channels_last_3d), []
        for down, encoder in zip(self.downs, self.encoders, strict=True):
            skips.append(features := encoder(down(features).relu_()))
        skips.pop()
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            features = decoder(up(features).add_(skips.pop()).relu_())
        logits: Tensor = self.head(features)
        return logits

    def folded(self) -> "Segmenter":
        """A faster copy for inference, with the same results."""
        network = copy.deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, _Normalised):
                module.fold()
        return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload, no-any-return]


def _radius(strides: Sequence[int], blocks: Sequence[int]) -> int:
    """A bound on how far an output sees along one axis."""
    radius, size = 1 + 2 * blocks[0], 1
    for stride, count in zip(strides, blocks[1:], strict=True):
        # On the way down and in this level's blocks; on the way up and in the block of the level above.
        radius += size + 2 * count * size * stride + (stride - 1) * size + 2 * size
        size *= stride
    return radius
