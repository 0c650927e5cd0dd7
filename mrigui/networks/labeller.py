"""A network that labels points of a head. It convolves at half resolution, and decides each point at full resolution.

Convolving at full resolution would cost eight times as much. The coarse features say what lies around a point, and the
point's own neighbours then say on which side of an edge it is.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.sampling import channels_at
from mrigui.winograd.layers import Conv3d

_FACES = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
NEIGHBOURS = ((0, 0, 0), *_FACES, *product((-1, 1), repeat=3))
"""Where a point's intensities are read, in voxels: at itself, across its faces and across its corners."""
STRIDE = 8
"""The sides of an image must be multiples of this."""
_GUIDE_WIDTH = 8
_HIDDEN = 64
_BRANCH_SCALE = 0.2


class Features(NamedTuple):
    """What the convolutions found, as (batch, channel, x, y, z) at a half and at a quarter of the resolution."""

    half: Tensor
    quarter: Tensor


def _convolution(inputs: int, outputs: int, stride: int = 1, scale: float = 1.0) -> nn.Conv3d:
    layer = Conv3d(inputs, outputs, 3, stride, padding=1)
    if not layer.weight.is_meta:  # there, drawing weights would spend seconds on importing torch's compiler
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        layer.weight.data *= scale
    return layer


class _Residual(nn.Module):
    """A residual block with no normalisation: y = x + conv(relu(conv(x))).

    A batch holds only a few contrasts, so its statistics would differ too much from those at inference.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _convolution(width, width)
        self.second = _convolution(width, width, scale=_BRANCH_SCALE)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(features).relu_())
        return change.add_(features)


class Labeller(nn.Module):
    """A U-Net with `width`, twice and four times as many channels, and a small perceptron for single points."""

    def __init__(self, guides: int, outputs: int, width: int) -> None:
        super().__init__()
        self.guide = nn.Conv3d(guides, _GUIDE_WIDTH, 1)
        self.stem = _convolution(2**3 + _GUIDE_WIDTH, width)
        self.half_down = _Residual(width)
        self.quarter_down = nn.Sequential(_convolution(width, 2 * width, 2), _Residual(2 * width), _Residual(2 * width))
        self.eighth = nn.Sequential(_convolution(2 * width, 4 * width, 2), _Residual(4 * width), _Residual(4 * width))
        self.to_quarter = nn.ConvTranspose3d(4 * width, 2 * width, 2, 2)
        self.quarter_up = _Residual(2 * width)
        self.to_half = nn.ConvTranspose3d(2 * width, width, 2, 2)
        self.half_up = _Residual(width)
        self.gated = nn.Linear(3 * width + _GUIDE_WIDTH + len(NEIGHBOURS), 2 * _HIDDEN)
        self.head = nn.Sequential(nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(inplace=True), nn.Linear(_HIDDEN, outputs))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, images: Tensor, guides: Tensor) -> Features:
        """Find the features of images (batch, x, y, z), given guides (batch, guide, x/2, y/2, z/2) to the anatomy."""
        guided = self.guide(guides.contiguous(memory_format=torch.channels_last_3d))
        half = self.half_down(self.stem(torch.cat([_folded_into_channels(images), guided], 1)))
        quarter = self.quarter_down(half)
        quarter = self.quarter_up(self.to_quarter(self.eighth(quarter)).add_(quarter))
        half = self.half_up(self.to_half(quarter).add_(half))
        return Features(torch.cat([half, guided], 1), quarter)

    def at_points(self, features: Features, points: Tensor, neighbours: Tensor) -> Tensor:
        """Compute the logits (batch, point, output) of points.

        `points` are (batch, point, 3), from -1 to 1 between the image's outer faces. `neighbours` are the intensities
        (batch, point, neighbour) at `NEIGHBOURS`.
        """
        around = [channels_at(level, points) for level in features]
        # A gate multiplies, which lets the surroundings say whether bright or dark means the inside of a structure.
        gate, value = self.gated(torch.cat([*around, neighbours], -1)).chunk(2, -1)
        logits: Tensor = self.head(functional.silu(gate) * value)
        return logits


def _folded_into_channels(images: Tensor) -> Tensor:
    """Turn each cube of eight voxels into one voxel of eight channels, which halves the resolution with no loss."""
    batch, x, y, z = images.shape
    cubes = images.reshape(batch, x // 2, 2, y // 2, 2, z // 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return cubes.flatten(4).movedim(-1, 1)
