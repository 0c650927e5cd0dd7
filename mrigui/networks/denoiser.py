"""A network that denoises the middle one of several neighbouring slices, given the noise level."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.planar import PlanarUNet


class Denoiser(PlanarUNet):
    """output = input + sigma * net(input, sigma), on scans scaled to a 99th percentile of 1."""

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(slices + 3, 1, widths, blocks)
        self.slices = slices

    def forward(self, stack: Tensor, sigma: Tensor) -> Tensor:
        """(batch, slices, rows, columns) and (batch, 1, 1, 1) in; (batch, 1, rows, columns) out."""
        middle = stack.narrow(1, self.slices // 2, 1)
        return middle + sigma * self.changes(_features(stack, middle, sigma))


def _asinh(values: Tensor) -> Tensor:
    """torch's own is not vectorised on a CPU."""
    return values.sign() * (values.abs() + (values.square() + 1).sqrt()).log()


def _features(stack: Tensor, middle: Tensor, sigma: Tensor) -> Tensor:
    """Detail in units of the noise, which half precision would otherwise round away; level; sigma; Rician bias."""
    level = functional.avg_pool2d(middle, 3, stride=1, padding=1, count_include_pad=False)
    detail = _asinh((stack - level) / (2 * sigma + 0.02))
    bias = 2 * sigma / (level.abs() + sigma)
    return torch.cat([detail, _asinh(2 * level - 1), (20 * sigma - 1).expand_as(level), bias], dim=1)
