"""Networks that refine a voxel-wise estimate of three parameter maps, guided by the scans and their parameters."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import starting_small
from mrigui.networks.planar import PlanarUNet

MAPS = 3


def _beside(planes: Tensor, conditions: Tensor) -> Tensor:
    return torch.cat([planes, conditions[..., None, None].expand(-1, -1, *planes.shape[2:])], 1)


class LocalMapper(PlanarUNet):
    def __init__(self, guides: int, conditions: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(2 * MAPS + guides + conditions, MAPS, widths, blocks)

    def forward(self, maps: Tensor, guides: Tensor, conditions: Tensor, style: Tensor | None = None) -> Tensor:
        smooth = functional.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)
        planes = torch.cat([smooth, torch.asinh(10 * (maps - smooth)), guides], 1)
        return (maps + smooth) / 2 + 0.1 * self.changes(_beside(planes, conditions))


class Coupling(nn.Module):
    """Predicts `count` groups of features, subtracts them one after another, and stacks the running differences."""

    def __init__(self, channels: int, count: int, extra: int, width: int) -> None:
        super().__init__()
        self.count = count
        self.predict = nn.Sequential(
            nn.Conv2d(channels + extra, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.SiLU(),
            starting_small(nn.Conv2d(width, channels * count, 3, padding=1)),
        )
        self.blend = nn.Parameter(torch.zeros(count - 1))

    def forward(self, features: Tensor, extra: Tensor) -> tuple[Tensor, Tensor]:
        """The stack, and the groups that `inverse` needs."""
        groups = self.predict(torch.cat([features, extra], 1)).unflatten(1, (self.count, -1))
        return (features[:, None] - groups.cumsum(1)).flatten(1, 2), groups

    def inverse(self, stack: Tensor, groups: Tensor) -> Tensor:
        """Exact for an unchanged stack, whatever the blend."""
        differences, added = stack.reshape(groups.shape).unbind(1), groups.unbind(1)
        features = differences[-1] + added[-1]
        for index in reversed(range(self.count - 1)):
            blend = self.blend[index].sigmoid()
            features = blend * features + (1 - blend) * differences[index] + added[index]
        return features


def adain(features: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Give each channel of each picture these statistics, which are (batch, channel)."""
    variance, own_mean = torch.var_mean(features, (2, 3), correction=0, keepdim=True)
    return (features - own_mean) * (variance + 1e-6).rsqrt() * deviation[..., None, None] + mean[..., None, None]


class HierarchyFlow(nn.Module):
    """After Fan, Chen and Liu (2023): 3 to 30 to 120 channels, AdaIN, and back. It needs whole slices."""

    def __init__(self, guides: int, conditions: int, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([Coupling(MAPS, 10, guides + conditions, width), Coupling(10 * MAPS, 4, 0, width)])
        self.style = nn.Sequential(
            nn.Conv2d(MAPS, width, 3, 2, 1),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, 2, 1),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d(1),
        )
        self.statistics = nn.Linear(width + conditions, 2 * 40 * MAPS)
        nn.init.zeros_(self.statistics.weight)
        nn.init.zeros_(self.statistics.bias)

    def forward(self, maps: Tensor, guides: Tensor, conditions: Tensor, style: Tensor | None = None) -> Tensor:
        style = maps if style is None else style
        features, extra, groups = maps, _beside(guides, conditions), list[Tensor]()
        for block in self.blocks:
            features, group = block(features, extra)
            extra, groups = extra[:, :0], [*groups, group]
        shift, stretch = (0.1 * self.statistics(torch.cat([self.style(style).flatten(1), conditions], 1))).chunk(2, 1)
        # The encoder corrects the style's own statistics, or absolute values would have to be learnt from nothing.
        deviation, mean = (each.repeat(1, 40) for each in torch.std_mean(style, (2, 3), correction=0))
        features = adain(features, mean + shift, deviation * stretch.exp())
        for block, group in zip(reversed(self.blocks), reversed(groups), strict=True):
            features = cast(Coupling, block).inverse(features, group)
        return features.float()
