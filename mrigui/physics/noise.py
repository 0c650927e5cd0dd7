"""Noise in magnitude images: adding it, and estimating it.

A scanner's noise is normal in the real and the imaginary part, so that of their magnitude is Rician. See Gudbjartsson
and Patz, "The Rician Distribution of Noisy MRI Data" (1995).
"""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

_MAD_OF_NORMAL = 0.6745
"""The median of |n|, for n normal with a deviation of 1."""
_ESTIMATE_FROM_VOXELS = 600_000
_LEAST_SLICES = 8
_SHORTEST_AXIS = 5
"""Differences are not taken along an axis with fewer voxels than this."""
_NEARLY_ALL = 0.999
"""With this factor, tissue of one even brightness counts as bright despite rounding."""


def add_rician(signal: Tensor, sigma: Tensor | float, generator: torch.Generator | None = None) -> Tensor:
    """Add a scanner's noise to a magnitude image.

        noisy = |signal + n1 + i n2| = sqrt((signal + n1)^2 + n2^2)

    n1 and n2 are independent and normal, with deviation `sigma`. `signal` may have any shape, and `sigma` is a number
    or a tensor that broadcasts to that shape.
    """
    real, imaginary = sigma * torch.randn((2, *signal.shape), generator=generator, device=signal.device)
    return torch.hypot(signal + real, imaginary)


def middle_slices(shape: Sequence[int]) -> tuple[slice, ...]:
    """The part of a (slices, rows, columns) volume that `estimate_sigma` looks at, so a caller need read no more."""
    slices, *plane = shape
    count = min(slices, max(_LEAST_SLICES, _ESTIMATE_FROM_VOXELS // math.prod(plane)))
    middle = slice((slices - count) // 2, (slices + count) // 2)
    whole_plane = [slice(0, size) for size in plane]
    return (middle, *whole_plane)


def estimate_sigma(volume: Tensor) -> float:
    """Estimate the deviation of the white noise in a (slices, rows, columns) volume, in its own units.

        sigma = median(|D volume|) / 0.6745, over bright and flat tissue

    D is the second difference (1, -2, 1) / sqrt(6), applied along every axis in turn. It cancels smooth anatomy, and
    leaves the deviation of white noise as it is. Where the signal is bright, Rician noise is as good as normal. Air is
    no guide, since many scans have it zeroed. The estimate is 0 for a volume that is too small or all zero.
    """
    volume = volume[middle_slices(volume.shape)]
    axes = [axis for axis, size in enumerate(volume.shape) if size >= _SHORTEST_AXIS]
    detail = volume
    level = volume
    unmasked = volume != 0
    for axis in axes:
        before, centre, after = _neighbours(detail, axis)
        detail = (before - 2 * centre + after) / math.sqrt(6)
        level = reduce(torch.add, _neighbours(level, axis)) / 3
        unmasked = reduce(torch.logical_and, _neighbours(unmasked, axis))
    if not axes or not unmasked.any():
        return 0.0
    bright = unmasked & (level.abs() >= _NEARLY_ALL * level[unmasked].abs().mean())
    slope = torch.stack(torch.gradient(level, dim=axes)).square().sum(0)
    flat = bright & (slope <= slope[bright].median())
    return float(detail[flat].abs().median()) / _MAD_OF_NORMAL


def _neighbours(values: Tensor, axis: int) -> list[Tensor]:
    """Three views, which hold each inner voxel's predecessor along an axis, itself, and its successor."""
    return [values.narrow(axis, start, values.shape[axis] - 2) for start in range(3)]
