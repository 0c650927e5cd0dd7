"""What the denoiser is told of a scan's noise, and how that is estimated."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from mrigui.physics.noise import estimate_sigma, middle_slices
from mrigui.physics.noise_map import estimate_noise
from mrigui.physics.noise_spectrum import LAGS
from mrigui.scans.intensity import even_grid, filled, peak_of
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.denoise.blocks import tissue_blocks

_WHITE_UNDER_CORRELATION = 0.15
_EVEN_UNDER_RATIO = 1.3
"""Of the levels in the noisiest and the quietest twentieth of the tissue."""
_PEAK_FROM_VOXELS = 100_000


@dataclass(frozen=True)
class Noise:
    """The noise of a (slices, rows, columns) scan. By default it is white and even."""

    sigma: float
    """Its typical deviation in tissue, in the scan's units."""
    correlation: Array = field(default_factory=lambda: np.zeros((3, LAGS), np.float32))
    """Between voxels that are 1, 2, ... apart, as (axis, lag)."""
    relative_levels: Array = field(default_factory=lambda: np.ones((1, 1, 1), np.float32))
    """Its deviation over `sigma`, on a coarse grid."""
    places: tuple[Array, ...] = field(default_factory=lambda: (np.zeros(1),) * 3)
    """For each axis, the indices of the scan at which that grid's points lie."""

    def level_in(self, region: Region) -> Array:
        """Interpolate the deviation at each voxel of a region, which may reach past the scan."""
        levels = self.sigma * self.relative_levels
        for part, places in zip(region, self.places, strict=True):
            indices = np.arange(part.start, part.stop, part.step)
            weights = np.array([np.interp(indices, places, unit) for unit in np.eye(len(places))], np.float32)
            levels = np.tensordot(levels, weights, (0, 0))  # this moves the axis to the end
        return np.asarray(levels, np.float32)

    def seen_from(self, corner: Array) -> Self:
        """The same noise, for a part of the scan that starts at this index."""
        return replace(self, places=tuple(places - start for places, start in zip(self.places, corner, strict=True)))

    def at_least(self, sigma: float) -> Self:
        """The same noise, raised to this level if it is fainter."""
        return replace(self, sigma=max(self.sigma, sigma))


def noise_level(voxels: Array) -> float:
    """Estimate the standard deviation of white, even noise in a (slices, rows, columns) scan, in the scan's units."""
    middle = filled(voxels[middle_slices(voxels.shape)])
    peak = peak_of(middle)
    scaled = torch.from_numpy(middle).div_(peak)  # squares of a scan's own units could leave float32's range
    return peak * estimate_sigma(scaled)


def noise_of(voxels: Array, is_white: bool) -> Noise:
    """Estimate the noise of a (slices, rows, columns) scan.

    It is taken to be white and even unless the blocks of tissue show otherwise. That simpler estimate is the steadier.
    """
    peak = peak_of(voxels[even_grid(voxels.shape, _PEAK_FROM_VOXELS)])
    blocks = None if is_white else tissue_blocks(voxels, peak)
    if blocks is None:
        return Noise(noise_level(voxels))
    spectrum, levels = estimate_noise(blocks)
    low, typical, high = np.quantile(levels[blocks.is_tissue], (0.05, 0.5, 0.95)).tolist()
    if np.abs(spectrum.correlation).max() < _WHITE_UNDER_CORRELATION and high < _EVEN_UNDER_RATIO * low:
        return Noise(noise_level(voxels))
    return Noise(peak * typical, spectrum.correlation, levels / typical, tuple(blocks.places))
