"""A residual U-Net that denoises the middle one of several neighbouring slices, given the noise level."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import Residual, starting_small


class Denoiser(nn.Module):
    """output = input + sigma * net(input, sigma), on scans scaled to a 99th percentile of 1.

    It has no normalisation, so it is local: no output depends on a voxel more than `radius` away.
    """

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        self.slices, self.widths = slices, tuple(widths)
        self.stride: int = 2 ** (len(widths) - 1)
        # Each level's blocks run on the way down and again on the way up; the deepest level's run once.
        reach = [2 * count * 2**level for level, count in enumerate(blocks)]
        self.radius: int = 3 + sum(reach) + sum(reach[:-1]) + self.stride - 1

        def stages(levels: int) -> nn.ModuleList:
            pairs = list(zip(widths, blocks, strict=True))[:levels]
            return nn.ModuleList(nn.Sequential(*(Residual(width) for _ in range(count))) for width, count in pairs)

        self.first = nn.Conv2d(slices + 3, widths[0], 3, padding=1)
        self.encoders, self.decoders = stages(len(widths)), stages(len(widths) - 1)
        self.downs = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in itertools.pairwise(widths))
        self.last = starting_small(nn.Conv2d(widths[0], 1, 3, padding=1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, stack: Tensor, sigma: Tensor) -> Tensor:
        """(batch, slices, rows, columns) and (batch, 1, 1, 1) in; (batch, 1, rows, columns) out."""
        rows, columns = stack.shape[2:]
        middle = stack.narrow(1, self.slices // 2, 1)
        features = functional.pad(_features(stack, middle, sigma), (0, -columns % self.stride, 0, -rows % self.stride))
        features, skips = self.first(features.contiguous(memory_format=torch.channels_last)), []
        for encoder, down in zip(self.encoders, self.downs, strict=False):
            skips.append(encoder(features))
            features = down(skips[-1])
        features = self.encoders[-1](features)
        for decoder, up in zip(reversed(self.decoders), reversed(self.ups), strict=True):
            features = decoder(up(features).add_(skips.pop()))
        change: Tensor = self.last(features)[..., :rows, :columns]
        return middle + sigma * change.float()


def _features(stack: Tensor, middle: Tensor, sigma: Tensor) -> Tensor:
    """Detail in units of the noise, which half precision would otherwise round away; level; sigma; Rician bias."""
    level = functional.avg_pool2d(middle, 3, stride=1, padding=1, count_include_pad=False)
    detail = torch.asinh((stack - level) / (2 * sigma + 0.02))
    bias = 2 * sigma / (level.abs() + sigma)
    return torch.cat([detail, torch.asinh(2 * level - 1), (20 * sigma - 1).expand_as(level), bias], dim=1)
