"""Noise in magnitude images: adding it, and estimating it."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

_MAD_OF_NORMAL = 0.6745
_ESTIMATE_FROM_VOXELS = 600_000


def add_rician(signal: Tensor, sigma: Tensor | float, generator: torch.Generator | None = None) -> Tensor:
    """|signal + n1 + i n2|, with n1 and n2 normal and of deviation `sigma`."""
    real, imaginary = sigma * torch.randn((2, *signal.shape), generator=generator, device=signal.device)
    return torch.hypot(signal + real, imaginary)


def middle_slices(shape: Sequence[int]) -> tuple[slice, ...]:
    """All that `estimate_sigma` looks at."""
    keep = min(shape[0], max(8, _ESTIMATE_FROM_VOXELS // math.prod(shape[1:])))
    return slice((shape[0] - keep) // 2, (shape[0] + keep) // 2), *(slice(0, size) for size in shape[1:])


def estimate_sigma(volume: Tensor) -> float:
    """The deviation of white noise, from bright and flat tissue. Air is no guide, since many scans have it zeroed.

    A second difference along every axis cancels smooth anatomy, and leaves noise of a known gain. Where the signal is
    bright, Rician noise is as good as normal.
    """
    volume = volume[middle_slices(volume.shape)]
    axes = [axis for axis, size in enumerate(volume.shape) if size >= 5]
    detail, level, unmasked = volume, volume, volume != 0
    for axis in axes:
        before, at, after = _neighbours(detail, axis)
        detail = (before - 2 * at + after) / math.sqrt(6)
        level = reduce(torch.add, _neighbours(level, axis)) / 3
        unmasked = reduce(torch.logical_and, _neighbours(unmasked, axis))
    if not axes or not unmasked.any():
        return 0.0
    bright = unmasked & (level.abs() >= 0.999 * level[unmasked].abs().mean())
    slope = torch.stack(torch.gradient(level, dim=axes)).square().sum(0)
    flat = bright & (slope <= slope[bright].median())
    return float(detail[flat].abs().median()) / _MAD_OF_NORMAL


def _neighbours(values: Tensor, axis: int) -> list[Tensor]:
    return [values.narrow(axis, start, values.shape[axis] - 2) for start in range(3)]
