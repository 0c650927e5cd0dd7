"""A 2D residual U-Net, for networks that see a few neighbouring slices as channels."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import Residual, starting_small


class PlanarUNet(nn.Module):
    """A 2D U-Net of residual blocks. A subclass makes its features, calls `changes`, and applies the result.

    Level `i` has `widths[i]` channels and `blocks[i]` blocks, and half the resolution of the level before it. Skip
    connections are added, not stacked.

    It has no normalisation, so it is local: no output depends on a voxel more than `radius` away. That allows one voxel
    for features that a subclass takes from each pixel's neighbours. Tiles that start at multiples of `stride`, and have
    a border of `radius`, give just what a whole slice gives.

    With `steering` above 0, that many numbers for each sample steer every block.
    """

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], steering: int = 0
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.stride: int = 2 ** (len(widths) - 1)
        self.radius: int = _radius(blocks, self.stride)
        self.first = nn.Conv2d(inputs, widths[0], 3, padding=1)
        self.encoders = _stages(widths, blocks, steering)
        self.decoders = _stages(widths[:-1], blocks[:-1], steering)
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.last = starting_small(nn.Conv2d(widths[0], outputs, 3, padding=1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def changes(self, features: Tensor, steering: Tensor | None = None) -> Tensor:
        """Run the U-Net, from (batch, inputs, rows, columns) to (batch, outputs, rows, columns) in float32.

        The slices may have any size. The output starts near zero, and is meant to be added to an image.
        """
        rows, columns = features.shape[2:]
        features = functional.pad(features, (0, -columns % self.stride, 0, -rows % self.stride))
        features = self.first(features.contiguous(memory_format=torch.channels_last))
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=False):  # all but the deepest level
            skips.append(_through(encoder, features, steering))
            features = down(skips[-1])
        features = _through(self.encoders[-1], features, steering)
        for decoder, up in zip(reversed(self.decoders), reversed(self.ups), strict=True):
            features = _through(decoder, up(features).add_(skips.pop()), steering)
        by_taps = self.last.out_channels == 1 and features.is_cpu and torch.is_inference_mode_enabled()
        change: Tensor = _tap_by_tap(self.last, features) if by_taps else self.last(features)
        return change[..., :rows, :columns].float()


class SteeredResidual(Residual):
    """A residual block whose hidden channels are scaled and shifted, by amounts that follow from a sample's `steering`.

    See Perez et al., "FiLM: Visual Reasoning with a General Conditioning Layer" (2018).
    """

    def __init__(self, width: int, steering: int) -> None:
        super().__init__(width)
        self.steer = nn.Linear(steering, 2 * width)

    def steered(self, features: Tensor, steering: Tensor) -> Tensor:
        """Run the block. `steering` is (batch, numbers)."""
        scale, shift = self.steer(steering)[..., None, None].chunk(2, 1)
        if torch.is_inference_mode_enabled() and len(steering) == 1:
            # All samples share the steering, so the weights can take it, which saves a pass over the features.
            gain = 1 + scale.float().flatten()
            weight = gain.view(-1, 1, 1, 1) * self.first.weight
            hidden = self.first.with_weights(features, weight, gain * self.first.bias + shift.flatten())
        else:
            hidden = torch.addcmul(shift, self.first(features), 1 + scale)
        return self.second.added_to(features, functional.silu(hidden, inplace=True))


def asinh(values: Tensor) -> Tensor:
    """The inverse hyperbolic sine, written out because torch's own is not vectorised on a CPU."""
    return values.sign() * (values.abs() + (values.square() + 1).sqrt()).log()


def _through(stage: nn.Module, features: Tensor, steering: Tensor | None) -> Tensor:
    """Run the blocks of one level."""
    for block in stage.children():
        if isinstance(block, SteeredResidual) and steering is not None:
            features = block.steered(features, steering)
        else:
            features = block(features)
    return features


def _stages(widths: Sequence[int], blocks: Sequence[int], steering: int) -> nn.ModuleList:
    """The residual blocks of each level."""
    stages = nn.ModuleList()
    for width, count in zip(widths, blocks, strict=True):
        residuals = [SteeredResidual(width, steering) if steering else Residual(width) for _ in range(count)]
        stages.append(nn.Sequential(*residuals))
    return stages


def _radius(blocks: Sequence[int], stride: int) -> int:
    """How far an output sees, in voxels."""
    of_ends = 3  # a subclass's features, the first convolution and the last
    of_levels = [2 * count * 2**level for level, count in enumerate(blocks)]
    # Each level's blocks run on the way down and again on the way up, but the deepest level's run once.
    of_blocks: int = sum(of_levels) + sum(of_levels[:-1])
    of_resampling = stride - 1
    return of_ends + of_blocks + of_resampling


def _tap_by_tap(layer: nn.Conv2d, features: Tensor) -> Tensor:
    """Compute a 3 × 3 convolution to one channel, as one matrix product and nine shifted sums.

    A CPU's own convolution takes as long over one channel as over sixteen.
    """
    assert layer.bias is not None
    batch, _, rows, columns = features.shape
    weights = layer.weight[0].flatten(1).T  # (tap, channel)
    pixels = features.movedim(1, -1).flatten(0, 2).T  # (channel, pixel)
    taps = (weights @ pixels).view(3, 3, batch, 1, rows, columns)
    total = layer.bias.expand(batch, 1, rows + 2, columns + 2).clone()
    for row, column in itertools.product(range(3), repeat=2):
        total[..., 2 - row : 2 - row + rows, 2 - column : 2 - column + columns] += taps[row, column]
    return total[..., 1:-1, 1:-1]
