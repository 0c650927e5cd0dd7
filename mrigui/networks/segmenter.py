"""A 3D residual U-Net. Its BatchNorm folds into the convolutions, so at inference it is local.

Its layout follows Lachinov, Shipunova and Turlapov, "Knowledge Distillation for Brain Tumor Segmentation" (2020).
"""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mrigui.winograd.layers import Conv3d, takes_kernels
from mrigui.winograd.operations import convolved

Region = tuple[slice, ...]
_BLOCK_REACH = 2
"""How far a residual block sees, in the voxels of its own level."""
_ONES = (1, 1, 1)


def _has_fused_kernel() -> bool:
    """Whether oneDNN can convolve in the present precision. On an older CPU, only torch itself has bfloat16."""
    if not torch.backends.mkldnn.is_available():
        return False
    return not torch.is_autocast_enabled("cpu") or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


class _Normalised(nn.Module):
    """One layer: y = relu(norm(conv(x)) + shortcut), where the shortcut is optional."""

    def __init__(self, convolution: nn.Conv3d | nn.ConvTranspose3d) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm: nn.Module = nn.BatchNorm3d(convolution.out_channels)

    def forward(self, features: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Apply the layer. Once it is folded, it may write its result over `shortcut`."""
        is_folded = isinstance(self.norm, nn.Identity)
        is_cpu_inference = features.is_cpu and not torch.is_grad_enabled()
        if is_folded and is_cpu_inference and isinstance(self.convolution, nn.Conv3d):
            if takes_kernels(self.convolution, features):
                return convolved(features, self.convolution.weight, self.convolution.bias, shortcut, rectify=True)
            if _has_fused_kernel():
                return self._fused(features, shortcut)
        output: Tensor = self.norm(self.convolution(features))
        if shortcut is not None:
            output.add_(shortcut)
        return output.relu_()

    def _fused(self, features: Tensor, shortcut: Tensor | None) -> Tensor:
        """Convolve, add and rectify in one oneDNN kernel.

        That is one pass over memory in place of three. For a small tile, torch would also pick a far slower kernel.
        """
        layer = self.convolution
        padding = _ONES
        dilation = _ONES
        groups = 1
        # Autocast does not know this kernel.
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
        weight = layer.weight.to(dtype)
        bias = cast(Tensor, layer.bias).to(dtype)
        convolution = (features.to(dtype), weight, bias, padding, layer.stride, dilation, groups)
        if shortcut is None:
            output = torch.ops.mkldnn._convolution_pointwise(*convolution, "relu", [], "")
        else:
            output = torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, *convolution, "add", 1, "relu", [], "")
        return cast(Tensor, output)

    def fold(self) -> None:
        """Merge the normalisation into the convolution's weights and bias."""
        assert isinstance(self.norm, nn.BatchNorm3d)
        transposed = isinstance(self.convolution, nn.ConvTranspose3d)
        self.convolution = fuse_conv_bn_eval(self.convolution, self.norm, transposed)
        self.norm = nn.Identity()


def _convolution(inputs: int, outputs: int, stride: Sequence[int] = _ONES) -> _Normalised:
    x, y, z = stride
    return _Normalised(Conv3d(inputs, outputs, 3, (x, y, z), padding=1, bias=False))


def _upsampling(inputs: int, outputs: int, stride: Sequence[int]) -> _Normalised:
    x, y, z = stride
    return _Normalised(nn.ConvTranspose3d(inputs, outputs, (x, y, z), (x, y, z), bias=False))


class _Residual(nn.Module):
    """A residual block: y = relu(x + norm(conv(relu(norm(conv(x)))))), by 3 × 3 × 3 convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.second(self.first(features), features)
        return output


def _residuals(width: int, count: int) -> nn.Sequential:
    blocks = [_Residual(width) for _ in range(count)]
    return nn.Sequential(*blocks)


class Segmenter(nn.Module):
    """A 3D U-Net of residual blocks, which gives each voxel a logit for each of its outputs.

    Level `i` has `widths[i]` channels, `blocks[i]` blocks on the way down, and one on the way up. `strides` lie between
    the levels, with a number for each axis. Skip connections are added, not stacked.

    For each axis, `stride` is the product of those strides, and `radius` bounds how far an output sees.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], strides: Sequence[Sequence[int]]
    ) -> None:
        super().__init__()
        self._strides = strides
        strides_by_axis = [[stride[axis] for stride in strides] for axis in range(3)]
        self.stride = tuple(math.prod(along_axis) for along_axis in strides_by_axis)
        self.radius = tuple(_radius(along_axis, blocks) for along_axis in strides_by_axis)
        steps = list(zip(widths[:-1], widths[1:], strides, strict=True))
        self.downs = nn.ModuleList([_convolution(inputs, widths[0])])
        self.downs.extend(_convolution(fine, coarse, stride) for fine, coarse, stride in steps)
        self.encoders = nn.ModuleList(_residuals(width, count) for width, count in zip(widths, blocks, strict=True))
        self.ups = nn.ModuleList(_upsampling(coarse, fine, stride) for fine, coarse, stride in steps)
        self.decoders = nn.ModuleList(_Residual(width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], outputs, 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, images: Tensor, wanted: Region = ()) -> Tensor:
        """Compute logits of shape (batch, outputs, x, y, z) from images of shape (batch, inputs, x, y, z).

        The sides must be multiples of `stride`. If only a region is `wanted`, only that is returned, and the way up
        leaves out what it does not depend on.
        """
        features = images.contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for down, encoder in zip(self.downs, self.encoders, strict=True):
            features = encoder(down(features))
            skips.append(features)
        skips.pop()  # the deepest level has no skip connection

        crops = []
        for skip, stride in zip(skips, self._strides, strict=True):
            crop = _crop(wanted, skip.shape[2:], stride)
            crops.append(crop)
            wanted = crop.needed_from_below
        features = features[:, :, *wanted]

        for up, decoder, crop in zip(reversed(self.ups), reversed(self.decoders), reversed(crops), strict=True):
            features = features.contiguous(memory_format=torch.channels_last_3d)
            features = up(features, skips.pop()[:, :, *crop.computed])
            features = decoder(features)[:, :, *crop.kept]
        logits: Tensor = self.head(features)
        return logits.float()

    def folded(self) -> "Segmenter":
        """Make a faster copy for inference, with the same results: its BatchNorm is merged into the convolutions."""
        network = copy.deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, _Normalised):
                module.fold()
        return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload, no-any-return]


class _Crop(NamedTuple):
    """The part of one level that the way up works on. An empty region stands for the whole."""

    computed: Region
    """The wanted region, with a border for the level's block."""
    kept: Region
    """Where the wanted region lies in `computed`."""
    needed_from_below: Region
    """The same as `computed`, in the voxels of the next coarser level."""


def _crop(wanted: Region, shape: Sequence[int], stride: Sequence[int]) -> _Crop:
    """Work out what a level of this shape must compute, to give a wanted region."""
    computed = []
    kept = []
    below = []
    for part, size, step in zip(wanted, shape, stride, strict=False):
        first = max(0, part.start - _BLOCK_REACH) // step
        last = math.ceil(min(size, part.stop + _BLOCK_REACH) / step)
        computed.append(slice(first * step, last * step))
        kept.append(slice(part.start - first * step, part.stop - first * step))
        below.append(slice(first, last))
    return _Crop(tuple(computed), tuple(kept), tuple(below))


def _radius(strides: Sequence[int], blocks: Sequence[int]) -> int:
    """A bound on how far an output sees along one axis, in voxels."""
    radius = 1 + _BLOCK_REACH * blocks[0]
    fine = 1  # the size of a voxel on the finer side of each stride
    for stride, count in zip(strides, blocks[1:], strict=True):
        coarse = fine * stride
        way_down = fine + _BLOCK_REACH * count * coarse
        way_up = (coarse - fine) + _BLOCK_REACH * fine
        radius += way_down + way_up
        fine = coarse
    return radius
