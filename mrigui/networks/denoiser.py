"""A network that denoises the middle one of several neighbouring slices, given the noise level."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.planar import PlanarUNet

_EXTRA_FEATURES = 3
"""Beside one channel of detail for each slice, the U-Net is given the level, sigma and the bias."""
_LEAST_DETAIL_SCALE = 0.02
"""Keeps the detail finite in a scan with no noise."""


class Denoiser(PlanarUNet):
    """Denoises a slice of a scan that is scaled to a 99th percentile of 1.

        output = middle slice + sigma * net(slices, sigma)

    Since the change is scaled by sigma, a scan with little noise is changed little. A network that is not told sigma
    makes such a scan worse.
    """

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(slices + _EXTRA_FEATURES, 1, widths, blocks)
        self.slices = slices

    def forward(self, stack: Tensor, sigma: Tensor) -> Tensor:
        """Denoise the middle slice of `stack`, into (batch, 1, rows, columns).

        `stack` is (batch, slices, rows, columns), and `sigma` is (batch, 1, 1, 1).
        """
        middle = stack.narrow(1, self.slices // 2, 1)
        return middle + sigma * self.changes(_features(stack, middle, sigma))


def _features(stack: Tensor, middle: Tensor, sigma: Tensor) -> Tensor:
    """Make the U-Net's input, of shape (batch, slices + 3, rows, columns).

    With `level` the 3 × 3 mean of the middle slice, its channels are:

    - each slice's detail in units of the noise, which half precision would otherwise round away;
    - the level, and sigma, each moved to about -1 to 1;
    - 2 sigma / (|level| + sigma), which is large where the signal is faint and Rician noise biases it upwards.
    """
    level = functional.avg_pool2d(middle, 3, stride=1, padding=1, count_include_pad=False)
    detail = _asinh((stack - level) / (2 * sigma + _LEAST_DETAIL_SCALE))
    bias = 2 * sigma / (level.abs() + sigma)
    centred_level = _asinh(2 * level - 1)
    centred_sigma = (20 * sigma - 1).expand_as(level)
    return torch.cat([detail, centred_level, centred_sigma, bias], dim=1)


def _asinh(values: Tensor) -> Tensor:
    """The inverse hyperbolic sine, written out because torch's own is not vectorised on a CPU."""
    return values.sign() * (values.abs() + (values.square() + 1).sqrt()).log()
