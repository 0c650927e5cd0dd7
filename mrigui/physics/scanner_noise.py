"""Simulating noise as it is in a scanner's finished images: correlated between neighbours, and of uneven level.

    noisy = R |K signal + level · K (n1 + i n2)|
    clean = R |K signal|

n1 and n2 are white. K is the reconstruction, which filters and zero-fills k-space. R resamples the magnitude, as
reformatting and registration do. Both act along each axis in turn, as one matrix for each sample and axis, so the
noise's correlation follows exactly from the matrices. Patches are (batch, slices, rows, columns).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.physics.fields import Dice, shading_field
from mrigui.physics.noise_spectrum import LAGS

MARGIN = LAGS
"""A patch loses this many voxels on each side, where the filters lack neighbours."""

# Shares of all samples.
_FILTERED_SHARE = 0.5
_RESAMPLED_SHARE = 0.25
_UNEVEN_SHARE = 0.5
# Shares of the samples that are filtered or resampled.
_FILTERED_ACROSS_SLICES_SHARE = 0.3
_RESAMPLED_ACROSS_SLICES_SHARE = 0.7
_ALIKE_IN_PLANE_SHARE = 0.6
_DOUBLED_SHARE = 0.25
_FULL_BAND_SHARE = 0.15
_ENLARGED_SHARE = 0.5
_TAPERED_SHARE = 0.5
_PARTIAL_FOURIER_SHARE = 0.15
_SHARP_SIGNAL_SHARE = 0.15
_CUBIC_SHARE = 0.3
_SHIFTED_ONLY_SHARE = 0.4

_NARROWEST_BAND = 0.35
_MOST_UNEVENNESS = 0.3
"""The largest deviation of the level's logarithm within a patch."""


class Scanner(NamedTuple):
    """How each sample of a batch is made. A field holds one (batch, output, input) matrix for each axis."""

    signal_filters: Sequence[Tensor]
    noise_filters: Sequence[Tensor]
    resamplers: Sequence[Tensor]


class Measured(NamedTuple):
    """A batch of simulated patches, with what is true of their noise."""

    noisy: Tensor
    clean: Tensor
    level: Tensor
    """The noise's deviation where the signal is bright, as (batch, 1, rows, columns)."""
    correlation: Tensor
    """Of shape (batch, axis, lag)."""


def plain_scanner(patches: Tensor) -> Scanner:
    """A scanner that neither filters nor resamples, so that its noise stays white."""
    identities = [torch.eye(size, device=patches.device).expand(len(patches), -1, -1) for size in patches.shape[1:]]
    return Scanner(identities, identities, identities)


def random_scanner(patches: Tensor) -> Scanner:
    """Draw a scanner for each of a batch of square patches."""
    batch, slices, side, _ = patches.shape
    dice = Dice((batch, 1, 1), patches.device)
    is_filtered = dice.chance(_FILTERED_SHARE)
    is_resampled = dice.chance(_RESAMPLED_SHARE)
    is_alike_in_plane = dice.chance(_ALIKE_IN_PLANE_SHARE)

    across = _random_filters(slices, is_filtered & dice.chance(_FILTERED_ACROSS_SLICES_SHARE), dice)
    down = _random_filters(side, is_filtered, dice)
    along = torch.where(is_alike_in_plane, down, _random_filters(side, is_filtered, dice))
    # Noise can be coloured where the signal is not, as when a filter has sharpened the image again.
    has_sharp_signal = dice.chance(_SHARP_SIGNAL_SHARE)
    return Scanner(
        signal_filters=[torch.where(has_sharp_signal, sharp, filtered) for filtered, sharp in (across, down, along)],
        noise_filters=[filtered for filtered, _ in (across, down, along)],
        resamplers=[
            _random_resampler(slices, is_resampled & dice.chance(_RESAMPLED_ACROSS_SLICES_SHARE), dice),
            _random_resampler(side, is_resampled, dice),
            _random_resampler(side, is_resampled, dice),
        ],
    )


def uneven(sigma: Tensor, patches: Tensor) -> Tensor:
    """Let the level of some samples vary smoothly, from (batch, 1, 1, 1) to (batch, 1, rows, columns)."""
    dice = Dice.for_each(patches)
    unevenness = dice.uniform(0, _MOST_UNEVENNESS) * dice.chance(_UNEVEN_SHARE)
    return sigma * (unevenness * shading_field(patches)).exp()


def measure(signal: Tensor, level: Tensor, scanner: Scanner) -> Measured:
    """Simulate scans of a batch of patches, which lose their `MARGIN`.

    `level` is the deviation of the reconstructed noise before any resampling, and broadcasts over a patch's plane.
    """
    reconstructed = _along_axes(signal, scanner.signal_filters)
    filtered = _covariances(scanner.noise_filters)
    to_level = level / _deviation(filtered)
    real = reconstructed + to_level * _along_axes(torch.randn_like(signal), scanner.noise_filters)
    imaginary = to_level * _along_axes(torch.randn_like(signal), scanner.noise_filters)

    both_steps = [second @ first for first, second in zip(scanner.noise_filters, scanner.resamplers, strict=True)]
    final = _covariances(both_steps)
    resamplers = _without_margin(scanner.resamplers)
    _, down, along = resamplers
    level_plane = (to_level * _deviation(final)).expand(-1, 1, *signal.shape[2:])
    return Measured(
        noisy=_along_axes(torch.hypot(real, imaginary), resamplers),
        clean=_along_axes(reconstructed.abs(), resamplers),
        level=down[:, None] @ level_plane @ along[:, None].mT,
        correlation=final[..., 1:] / final[..., :1],
    )


def imaged(change: Tensor, scanner: Scanner) -> Tensor:
    """Find how a small change of bright tissue, such as a lesion, shows in the clean patches of `measure`."""
    steps = zip(scanner.signal_filters, _without_margin(scanner.resamplers), strict=True)
    return _along_axes(change, [second @ first for first, second in steps])


def correlated(white: Tensor, correlation: Tensor) -> Tensor:
    """Give white noise about this (batch, axis, lag) correlation, and keep its deviation.

    power(f) = 1 + 2 Σ over lags of correlation[lag] · cos(π f lag)
    """
    lags = torch.arange(1, LAGS + 1, device=white.device)
    filters = []
    for axis, size in enumerate(white.shape[1:]):
        indices = torch.arange(size, device=white.device, dtype=torch.float32)
        frequencies = indices[:, None] / size
        power = 1 + 2 * correlation[:, axis] @ torch.cos(math.pi * frequencies * lags).T
        basis = functional.normalize(torch.cos(math.pi * frequencies * (indices + 0.5)))
        matrix = basis.T @ (power.clamp(min=0).sqrt()[..., None] * basis)
        filters.append(functional.normalize(matrix, dim=2))
    return _along_axes(white, filters)


def _along_axes(patches: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Apply each sample's three matrices, one along each axis."""
    across, down, along = matrices
    patches = (across @ patches.flatten(2)).unflatten(2, patches.shape[2:])
    patches = (patches.flatten(1, 2) @ along.mT).unflatten(1, patches.shape[1:3])
    return down[:, None] @ patches


def _without_margin(matrices: Sequence[Tensor]) -> list[Tensor]:
    return [matrix[:, MARGIN:-MARGIN] for matrix in matrices]


def _covariances(matrices: Sequence[Tensor]) -> Tensor:
    """The covariance that each axis's matrix gives to white noise, at lags from 0 on, as (batch, axis, lag)."""
    by_axis = []
    for matrix in matrices:
        products = matrix[:, MARGIN:-MARGIN] @ matrix[:, MARGIN:].mT
        inner = products.shape[1]
        by_lag = [products.diagonal(lag, 1, 2)[:, :inner].mean(1) for lag in range(LAGS + 1)]
        by_axis.append(torch.stack(by_lag, 1))
    return torch.stack(by_axis, 1)


def _deviation(covariances: Tensor) -> Tensor:
    """The deviation of white noise that has gone through all three axes, as (batch, 1, 1, 1)."""
    across, down, along = covariances[..., 0].unbind(1)
    return (across * down * along).sqrt().view(-1, 1, 1, 1)


def _random_filters(size: int, is_used: Tensor, dice: Dice) -> Tensor:
    """Draw a reconstruction along one axis, as (2, batch, size, size): with its k-space window, and then without.

    `band` is the measured share of the image's k-space. Either the anatomy is enlarged to fill that band, or it keeps
    its size and loses its finest detail. Cosines stand in for the Fourier basis, so that a patch does not wrap around.
    """
    band = torch.where(dice.chance(_DOUBLED_SHARE), 0.5, dice.uniform(_NARROWEST_BAND, 1))
    band = torch.where(is_used & ~dice.chance(_FULL_BAND_SHARE), band, 1.0)
    step = torch.where(dice.chance(_ENLARGED_SHARE), band, 1.0)
    indices = torch.arange(size, device=dice.device, dtype=torch.float32)
    frequencies = indices / size
    window = torch.where(is_used, _random_window(frequencies * step / band, dice), 1.0)

    middle = (size - 1) / 2
    places = middle + step * (indices[:, None] - middle)
    synthesis = torch.cos(math.pi * frequencies * (places + 0.5)) * torch.where(indices == 0, 1 / size, 2 / size)
    analysis = torch.cos(math.pi * frequencies[:, None] * (indices + 0.5))
    return torch.stack([synthesis * window, synthesis]) @ analysis


def _random_window(frequencies: Tensor, dice: Dice) -> Tensor:
    """Draw a k-space window, at frequencies that are 1 at the edge of the measured band.

    It is a box, or a raised cosine of which Tukey's, Hann's and Hamming's windows are cases. Partial Fourier measures
    the outer frequencies on one side alone, which halves their power.
    """
    taper_start = dice.uniform(-0.2, 0.8).clamp(min=0)
    taper_depth = dice.uniform(0.2, 1.2).clamp(max=1) * dice.chance(_TAPERED_SHARE)
    into_taper = ((frequencies - taper_start) / (1 - taper_start)).clamp(0, 1)
    window = 1 - taper_depth * torch.sin(math.pi / 2 * into_taper).square()
    is_one_sided = dice.chance(_PARTIAL_FOURIER_SHARE) & (frequencies > dice.uniform(0.2, 0.8))
    return window * torch.where(is_one_sided, math.sqrt(0.5), 1.0) * (frequencies < 1)


def _random_resampler(size: int, is_used: Tensor, dice: Dice) -> Tensor:
    """Draw linear or cubic interpolation along one axis, onto a shifted grid that may be finer: (batch, size, size)."""
    step = torch.where(is_used & ~dice.chance(_SHIFTED_ONLY_SHARE), dice.uniform(0.5, 1.05), 1.0)
    shift = dice.uniform(-0.5, 0.5) * is_used
    indices = torch.arange(size, device=dice.device, dtype=torch.float32)
    middle = (size - 1) / 2
    distance = (middle + shift + step * (indices[:, None] - middle) - indices).abs()
    linear = (1 - distance).clamp(min=0)
    weights = torch.where(dice.chance(_CUBIC_SHARE), _catmull_rom(distance), linear)
    # At the ends, a place may lie outside the patch, with little weight or none.
    return weights / weights.sum(2, keepdim=True).clamp(min=0.5)


def _catmull_rom(distance: Tensor) -> Tensor:
    """The weight that cubic interpolation gives to a voxel at this distance."""
    near = (1.5 * distance - 2.5) * distance.square() + 1
    far = -0.5 * (distance - 1) * (distance - 2).square()
    return torch.where(distance < 1, near, far * (distance < 2))
