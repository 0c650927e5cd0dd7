"""Networks that refine a voxel-wise estimate of three parameter maps, guided by the scans and their parameters.

Both take the same inputs, and return better maps in the form in which they got them:

    maps        (batch, 3, row, column)       logarithms of T1, T2 and PD over their usual values
    guides      (batch, guide, row, column)   the scans
    conditions  (batch, condition)            the scans' acquisition parameters and noise levels
    style       (batch or 1, 3, row, column)  maps whose statistics to take on; only `HierarchyFlow` uses them
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.blocks import starting_small
from mrigui.networks.planar import PlanarUNet
from mrigui.winograd.layers import Conv2d

MAPS = 3
_OUTPUT_SCALE = 0.1
"""Corrections are small, so a layer's outputs of about 1 are scaled down to their size."""
_DETAIL_GAIN = 10
_FIRST_GROUPS = 10
_SECOND_GROUPS = 4
_COPIES_OF_A_MAP = _FIRST_GROUPS * _SECOND_GROUPS
_LEAST_VARIANCE = 1e-6
_LEAST_LOG_DENSITY = -1.0
"""A pixel is tissue where the logarithm of its proton density is above this."""
_AIR_WEIGHT = 1e-4
"""Air counts only in a picture that has no tissue."""


def _with_conditions(planes: Tensor, conditions: Tensor) -> Tensor:
    """Append a constant plane for each condition to (batch, channel, row, column)."""
    constant_planes = conditions[..., None, None].expand(-1, -1, *planes.shape[2:])
    return torch.cat([planes, constant_planes], 1)


class LocalMapper(PlanarUNet):
    """A U-Net that corrects lightly smoothed maps. It is local, so it can run in tiles.

        output = (maps + smooth) / 2 + 0.1 · UNet(smooth, asinh(10 · (maps − smooth)), guides, conditions)

    `smooth` is the maps' mean over 3 × 3 pixels.
    """

    def __init__(self, guides: int, conditions: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(2 * MAPS + guides + conditions, MAPS, widths, blocks)

    def forward(self, maps: Tensor, guides: Tensor, conditions: Tensor, style: Tensor | None = None) -> Tensor:
        smooth = functional.avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False)
        detail = torch.asinh(_DETAIL_GAIN * (maps - smooth))
        planes = torch.cat([smooth, detail, guides], 1)
        return (maps + smooth) / 2 + _OUTPUT_SCALE * self.changes(_with_conditions(planes, conditions))


class Coupling(nn.Module):
    """Hierarchy Flow's invertible block, which turns `channels` features into `count` times as many.

    Three convolutions predict `count` groups g from the features x and any extra planes. The groups are subtracted
    one after another, and the running differences d are stacked:

        d[i] = x − g[0] − ... − g[i]
    """

    def __init__(self, channels: int, count: int, extra: int, width: int) -> None:
        super().__init__()
        self.count = count
        self.predict = nn.Sequential(
            Conv2d(channels + extra, width, 3, padding=1),
            nn.SiLU(),
            Conv2d(width, width, 3, padding=1),
            nn.SiLU(),
            starting_small(Conv2d(width, channels * count, 3, padding=1)),
        )
        self.blend = nn.Parameter(torch.zeros(count - 1))

    def forward(self, features: Tensor, extra: Tensor) -> tuple[Tensor, Tensor]:
        """Return the stack, and the groups that `inverse` needs.

        The stack is (batch, count · channel, row, column), and the groups are (batch, count, channel, row, column).
        """
        groups = self.predict(torch.cat([features, extra], 1)).unflatten(1, (self.count, -1))
        differences = features[:, None] - groups.cumsum(1)
        return differences.flatten(1, 2), groups

    def inverse(self, stack: Tensor, groups: Tensor) -> Tensor:
        """Add the groups back, from the last to the first, with a learnt blend b between 0 and 1.

            x ← d[last] + g[last],  and then  x ← b[i] · x + (1 − b[i]) · d[i] + g[i]

        For an unchanged stack, x equals d[i] before each step, so the inverse is exact whatever the blend.
        """
        differences = stack.reshape(groups.shape).unbind(1)
        subtracted = groups.unbind(1)
        features = differences[-1] + subtracted[-1]
        for index in reversed(range(self.count - 1)):
            blend = self.blend[index].sigmoid()
            features = blend * features + (1 - blend) * differences[index] + subtracted[index]
        return features


class Statistics(NamedTuple):
    """The mean and the standard deviation of each channel of each picture, as (batch, channel)."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, planes: Tensor, weights: Tensor | None = None) -> "Statistics":
        """Measure (batch, channel, row, column). `weights` has one channel, and a mean of 1 in each picture."""
        planes = planes.float()
        weights = torch.ones_like(planes[:, :1]) if weights is None else weights
        mean = (weights * planes).mean((2, 3))
        variance = (weights * (planes - mean[..., None, None]).square()).mean((2, 3))
        return cls(mean, (variance + _LEAST_VARIANCE).sqrt())

    @classmethod
    def in_tissue(cls, maps: Tensor) -> "Statistics":
        """Measure maps without their air, in which they hold nothing but noise."""
        return cls.of(maps, tissue_weights(maps))

    def changed_to(self, other: "Statistics", planes: Tensor) -> Tensor:
        """Shift and stretch planes by what takes these statistics to the `other`."""
        stretch = other.deviation / self.deviation
        return (planes - self.mean[..., None, None]) * stretch[..., None, None] + other.mean[..., None, None]


def tissue_weights(maps: Tensor) -> Tensor:
    """Weights for `Statistics`, which leave out the air."""
    weights = (maps[:, 2:] > _LEAST_LOG_DENSITY).float() + _AIR_WEIGHT
    return weights / weights.mean((2, 3), keepdim=True)


def adain(features: Tensor, mean: Tensor, deviation: Tensor, weights: Tensor | None = None) -> Tensor:
    """Give each channel of each picture a new mean and deviation, by adaptive instance normalisation.

        output = (features − own mean) / own deviation · deviation + mean

    The features are (batch, channel, row, column), and the statistics (batch, channel). See Huang and Belongie (2017).
    """
    return Statistics.of(features, weights).changed_to(Statistics(mean, deviation), features)


class HierarchyFlow(nn.Module):
    """Hierarchy Flow, after Fan, Chen and Liu (2023).

    Two coupling blocks take the maps from 3 to 30 to 120 channels. AdaIN gives those the statistics of the style,
    which is the maps themselves unless another is given, and the blocks' inverses lead back to 3 channels. The
    statistics are global, so it needs whole slices.

    One that `learns_styles` takes all statistics in tissue. The first release's did not, so its maps follow the amount
    of air in a style as much as the style's values.
    """

    def __init__(self, guides: int, conditions: int, width: int, learns_styles: bool = True) -> None:
        super().__init__()
        self.learns_styles = learns_styles
        first = Coupling(MAPS, _FIRST_GROUPS, guides + conditions, width)
        second = Coupling(_FIRST_GROUPS * MAPS, _SECOND_GROUPS, 0, width)
        self.blocks = nn.ModuleList([first, second])
        self.style = nn.Sequential(
            nn.Conv2d(MAPS, width, 3, stride=2, padding=1),
            nn.SiLU(),
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d(1),
        )
        self.statistics = nn.Linear(width + conditions, 2 * _COPIES_OF_A_MAP * MAPS)
        nn.init.zeros_(self.statistics.weight)
        nn.init.zeros_(self.statistics.bias)

    def forward(self, maps: Tensor, guides: Tensor, conditions: Tensor, style: Tensor | None = None) -> Tensor:
        features = maps
        extra = _with_conditions(guides, conditions)
        groups_by_block = []
        for block in self.blocks:
            features, groups = block(features, extra)
            groups_by_block.append(groups)
            extra = extra[:, :0]  # only the first block sees the guides
        mean, deviation = self._statistics_of(maps if style is None else style, conditions)
        features = adain(features, mean, deviation, self._weights_of(maps))
        for block, groups in zip(reversed(self.blocks), reversed(groups_by_block), strict=True):
            features = cast(Coupling, block).inverse(features, groups)
        return features.float()

    def _weights_of(self, maps: Tensor) -> Tensor | None:
        return tissue_weights(maps) if self.learns_styles else None

    def _statistics_of(self, style: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Find the mean and the deviation for AdaIN, each (batch, 120).

        The encoder only corrects the style's own statistics, or absolute values would have to be learnt from nothing.
        """
        encoded = self.style(style).flatten(1).expand(len(conditions), -1)
        code = torch.cat([encoded, conditions], 1)
        shift, log_stretch = (_OUTPUT_SCALE * self.statistics(code)).chunk(2, 1)
        own_mean, own_deviation = Statistics.of(style, self._weights_of(style))
        mean = own_mean.repeat(1, _COPIES_OF_A_MAP) + shift
        deviation = own_deviation.repeat(1, _COPIES_OF_A_MAP) * log_stretch.exp()
        return mean, deviation
