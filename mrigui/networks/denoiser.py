"""Networks that denoise the middle of a stack of neighbouring slices, given a description of the noise."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mrigui.networks.planar import PlanarUNet, asinh

_EXTRA_FEATURES = 3
"""Beside one channel of detail for each slice, the U-Net is given the level, sigma and the bias."""
_LEAST_DETAIL_SCALE = 0.02
"""Keeps the detail finite in a scan with no noise."""
_STEERING = 32
_USUAL_SIGMA = 0.04


class Denoiser(PlanarUNet):
    """Removes white noise from a slice of a scan that is scaled to a 99th percentile of 1.

        output = middle slice + sigma * net(slices, sigma)

    Since the change is scaled by sigma, a scan with little noise is changed little. A network that is not told sigma
    makes such a scan worse.
    """

    def __init__(self, slices: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(slices + _EXTRA_FEATURES, 1, widths, blocks)
        self.slices = slices
        self.slab = 1

    def forward(self, stack: Tensor, sigma: Tensor, correlation: Tensor | None = None) -> Tensor:
        """Denoise the middle slice of `stack`, into (batch, 1, rows, columns).

        `stack` is (batch, slices, rows, columns), and `sigma` is (batch, 1, 1, 1). `correlation` is not used.
        """
        middle = stack.narrow(1, self.slices // 2, 1)
        return middle + sigma * self.changes(_features(stack, middle, sigma))


class ScannerDenoiser(PlanarUNet):
    """Removes correlated and uneven noise from a slab of slices, in a scan that is scaled to a 99th percentile of 1.

        output = slab + sigma * net(slices, sigma, correlation)

    The slab is the middle `slab` of the `slices`. Its slices share one pass, so at the same cost for each voxel the
    network can be wider than one that denoises a single slice.
    """

    def __init__(self, slices: int, slab: int, correlations: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__(2 * slices + slab + 2, slab, widths, blocks, _STEERING)
        self.slices = slices
        self.slab = slab
        self.describe = nn.Sequential(
            nn.Linear(correlations, _STEERING), nn.SiLU(), nn.Linear(_STEERING, _STEERING), nn.SiLU()
        )

    def forward(self, stack: Tensor, sigma: Tensor, correlation: Tensor) -> Tensor:
        """Denoise the slab in the middle of `stack`, into (batch, slab, rows, columns).

        `stack` is (batch, slices, rows, columns), and `sigma` is (batch, 1, rows, columns). `correlation` is
        (batch, axis, lag), and holds the noise's correlation between voxels that are 1, 2, ... apart.
        """
        steering = self.describe(3 * correlation.flatten(1))  # spread over about -1 to 3
        return slab_of(stack, self.slab) + sigma * self.changes(self._features(stack, sigma), steering)

    def _features(self, stack: Tensor, sigma: Tensor) -> Tensor:
        """Make the U-Net's input. With `levels` the 3 × 3 mean of each slice, its channels are:

        - each slice's detail around its own level, and that level's step from the slab's, in units of the noise;
        - for each slice of the slab, a number that is large where Rician noise biases faint signal upwards;
        - the slab's level, and the logarithm of sigma.
        """
        levels = _local_mean(stack)
        slab_levels = slab_of(levels, self.slab)
        level = slab_levels.mean(1, keepdim=True)
        per_noise = 1 / (2 * sigma + _LEAST_DETAIL_SCALE / 2)
        detail = _softened((stack - levels) * per_noise)
        steps = _softened((levels - level) * per_noise)
        bias = 2 * sigma / (slab_levels.abs() + sigma + 1e-9)
        log_sigma = (sigma / _USUAL_SIGMA + 0.05).log()
        return torch.cat([detail, steps, bias, _softened(2 * level - 1), log_sigma], dim=1)


class OwnDenoiser(nn.Module):
    """A denoiser around any 2D network, which is given the slices and then sigma as its channels.

    output = slab + sigma * net(slices, sigma)
    """

    stride = 16
    """Its input is padded to a multiple of this, which suits four halvings."""
    radius = 32
    """The context that each tile gets, since the network's own reach is not known."""

    def __init__(self, network: nn.Module, slices: int, slab: int) -> None:
        super().__init__()
        self.network = network
        self.slices = slices
        self.slab = slab

    def forward(self, stack: Tensor, sigma: Tensor, correlation: Tensor | None = None) -> Tensor:
        """Denoise the slab in the middle of `stack`, as a `ScannerDenoiser` does. `correlation` is not used."""
        rows, columns = stack.shape[-2:]
        channels = torch.cat([stack, sigma.expand(len(stack), 1, rows, columns)], 1)
        padded = functional.pad(channels, (0, -columns % self.stride, 0, -rows % self.stride), mode="replicate")
        changes: Tensor = self.network(padded)[..., :rows, :columns]
        return slab_of(stack, self.slab) + sigma * changes.float()


AnyDenoiser = Denoiser | ScannerDenoiser | OwnDenoiser


def slab_of(stack: Tensor, slab: int) -> Tensor:
    """The middle `slab` slices of (batch, slices, rows, columns)."""
    return stack.narrow(1, (stack.shape[1] - slab) // 2, slab)


def _local_mean(stack: Tensor) -> Tensor:
    """The mean over 3 × 3 pixels. Shifted sums are several times faster on a CPU than pooling is."""
    padded = functional.pad(stack, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _softened(values: Tensor) -> Tensor:
    """Leave values of about 1 nearly as they are, and let large ones grow only as their square root."""
    return values * (1 + values.square() / 8).rsqrt().sqrt()


def _features(stack: Tensor, middle: Tensor, sigma: Tensor) -> Tensor:
    """Make the U-Net's input, of shape (batch, slices + 3, rows, columns).

    With `level` the 3 × 3 mean of the middle slice, its channels are:

    - each slice's detail in units of the noise, which half precision would otherwise round away;
    - the level, and sigma, each moved to about -1 to 1;
    - 2 sigma / (|level| + sigma), which is large where the signal is faint and Rician noise biases it upwards.
    """
    level = functional.avg_pool2d(middle, 3, stride=1, padding=1, count_include_pad=False)
    detail = asinh((stack - level) / (2 * sigma + _LEAST_DETAIL_SCALE))
    bias = 2 * sigma / (level.abs() + sigma)
    centred_level = asinh(2 * level - 1)
    centred_sigma = (20 * sigma - 1).expand_as(level)
    return torch.cat([detail, centred_level, centred_sigma, bias], dim=1)
