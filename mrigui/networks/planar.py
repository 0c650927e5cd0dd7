"""A 2D residual U-Net, for networks that see a few neighbouring slices as channels."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import Residual, starting_small


class PlanarUNet(nn.Module):
    """It has no normalisation, so it is local: no output depends on a voxel more than `radius` away.

    That allows one voxel for features that a subclass takes from each pixel's neighbours.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.stride: int = 2 ** (len(widths) - 1)
        # Each level's blocks run on the way down and again on the way up; the deepest level's run once.
        reach = [2 * count * 2**level for level, count in enumerate(blocks)]
        self.radius: int = 3 + sum(reach) + sum(reach[:-1]) + self.stride - 1

        def stages(levels: int) -> nn.ModuleList:
            pairs = list(zip(widths, blocks, strict=True))[:levels]
            return nn.ModuleList(nn.Sequential(*(Residual(width) for _ in range(count))) for width, count in pairs)

        self.first = nn.Conv2d(inputs, widths[0], 3, padding=1)
        self.encoders, self.decoders = stages(len(widths)), stages(len(widths) - 1)
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.last = starting_small(nn.Conv2d(widths[0], outputs, 3, padding=1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def changes(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[2:]
        features = functional.pad(features, (0, -columns % self.stride, 0, -rows % self.stride))
        features, skips = self.first(features.contiguous(memory_format=torch.channels_last)), []
        for encoder, down in zip(self.encoders, self.downs, strict=False):
            skips.append(encoder(features))
            features = down(skips[-1])
        features = self.encoders[-1](features)
        for decoder, up in zip(reversed(self.decoders), reversed(self.ups), strict=True):
            features = decoder(up(features).add_(skips.pop()))
        by_taps = self.last.out_channels == 1 and features.is_cpu and torch.is_inference_mode_enabled()
        change: Tensor = _tap_by_tap(self.last, features) if by_taps else self.last(features)
        return change[..., :rows, :columns].float()


def _tap_by_tap(layer: nn.Conv2d, features: Tensor) -> Tensor:
    """A 3 × 3 convolution to one channel. A CPU's own takes as long over it as over sixteen."""
    assert layer.bias is not None
    batch, _, rows, columns = features.shape
    taps = (layer.weight[0].flatten(1).T @ features.movedim(1, -1).flatten(0, 2).T).view(3, 3, batch, 1, rows, columns)
    total = layer.bias.expand(batch, 1, rows + 2, columns + 2).clone()
    for row, column in itertools.product(range(3), repeat=2):
        total[..., 2 - row : 2 - row + rows, 2 - column : 2 - column + columns] += taps[row, column]
    return total[..., 1:-1, 1:-1]
