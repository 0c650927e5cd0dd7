"""Estimating how a scan's noise is correlated, from the scan alone.

The scan is cut into small blocks, and each block into cosine waves. The power of wave k in block b is modelled as

    power[b, k] = variance[b] · across[k0] · down[k1] · along[k2] + anatomy[b, k]

since scanners filter and resample along each axis in turn. So an axis's slow waves can be measured where they are
fast along the other axes, and anatomy is faint. The waves that are slow along every axis tell which blocks are flat
(Ponomarenko et al., "An Automatic Approach to Lossy Compression of AVIRIS Images", 2007).
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

LAGS = 3
"""The noise's correlation is described between voxels that are 1 to this many apart, along each axis."""
LEAST_BLOCKS = 60
"""Fewer blocks of tissue than this give no reliable spectrum."""

_FASTEST_SLOW_WAVE = 0.42
"""In units of the fastest frequency that an axis can hold."""
_FLAT_SHARE = 0.06
_ROUGHER_PER_FLAT = 4
_ANATOMY_LEFT = 0.5
"""The anatomy in the flattest blocks, as a share of what the next flattest have more."""
_TOLERATED_ANATOMY = 0.3
_STOP_BAND = 0.03
"""A wave with under this share of the strong waves' power holds mostly rounding, and what leaks from the others."""
_FLAT_TOP_WEIGHT = 0.05
_FAR_LAG_PENALTY = 0.01
_TINY = 1e-16


class Waves(NamedTuple):
    """The cosine waves of a block of this shape, in the order of its flattened transform."""

    shape: tuple[int, ...]

    @property
    def numbers(self) -> Floats:
        """Each wave's count of half periods along each axis, as (axis, wave)."""
        return np.indices(self.shape).reshape(len(self.shape), -1)

    @property
    def is_slow(self) -> Floats:
        """Which waves hold most of the anatomy. The block's mean is not among them."""
        frequencies = np.linalg.norm(self.numbers.T / self.shape, axis=1)
        return np.asarray((frequencies > 0) & (frequencies <= _FASTEST_SLOW_WAVE))

    @property
    def is_fast(self) -> Floats:
        """Which waves measure the noise. Those along a single axis do not, since every slope leaks into them."""
        return np.asarray(~self.is_slow & (np.count_nonzero(self.numbers, axis=0) >= 2))

    def powers_in(self, blocks: Floats) -> Floats:
        """Turn (block, flattened voxels) into the power of each wave, as (block, wave)."""
        basis = reduce(np.kron, map(_cosine_basis, self.shape))
        return np.asarray(np.square(blocks @ basis.T))


class Spectrum(NamedTuple):
    """How the power of a scan's noise, and that of its anatomy, is spread over the waves."""

    by_axis: list[Floats]
    """The noise's power in each wave along each axis, with a mean of 1."""
    anatomy_share: Floats
    """The anatomy's power over the noise's in fairly flat blocks, as (wave,)."""

    @property
    def noise(self) -> Floats:
        """The noise's power as (wave,), with a mean of 1."""
        return np.asarray(reduce(np.multiply.outer, self.by_axis).ravel())

    @property
    def correlation(self) -> Floats:
        """The noise's correlation between voxels that are 1, 2, ... apart, as (axis, lag)."""
        return np.array([_correlation_from(powers) for powers in self.by_axis], np.float32)


def estimate_spectrum(powers: Floats, variances: Floats, waves: Waves) -> Spectrum:
    """Estimate the spectrum from the (block, wave) powers of tissue. `variances` is a guess of each block's noise."""
    roughness = powers @ waves.is_slow.astype(np.float32) / variances
    by_roughness = np.argsort(roughness)
    count = max(round(_FLAT_SHARE * len(powers)), LEAST_BLOCKS // (1 + _ROUGHER_PER_FLAT))
    flattest = by_roughness[:count]
    rougher = by_roughness[count : (1 + _ROUGHER_PER_FLAT) * count]
    flat_power = np.mean(powers[flattest] / variances[flattest, None], axis=0) + _TINY
    rougher_power = np.mean(powers[rougher] / variances[rougher, None], axis=0)

    anatomy_share = np.maximum(rougher_power / flat_power - 1, 0)
    noise_power = flat_power / (1 + _ANATOMY_LEFT * anatomy_share)
    weights = trust_in(waves, noise_power, anatomy_share, _TOLERATED_ANATOMY)
    return Spectrum(_factors_by_axis(noise_power, weights, waves), anatomy_share)


def trust_in(waves: Waves, noise_power: Floats, anatomy_share: Floats, tolerated_anatomy: float) -> Floats:
    """Weigh each wave by how well it measures the noise. The weights add up to 1."""
    in_band = np.minimum(noise_power / (_STOP_BAND * np.quantile(noise_power, 0.9)), 1)
    weights = waves.is_fast * np.square(in_band / (tolerated_anatomy + anatomy_share), dtype=float)
    return np.asarray(weights / weights.sum())


def _factors_by_axis(power: Floats, weights: Floats, waves: Waves) -> list[Floats]:
    """Fit a product of one factor for each axis to the waves' power, by least squares on its logarithm."""
    design = np.hstack([np.eye(size)[numbers] for size, numbers in zip(waves.shape, waves.numbers, strict=True)])
    normal = design.T @ (weights[:, None] * design)
    starts = np.cumsum((0, *waves.shape[:-1]))
    for start, size in zip(starts, waves.shape, strict=True):
        # A scanner's filters are flat at the slowest waves, so a rise there is anatomy.
        if size > 1:
            slowest = slice(start, start + 2)
            normal[slowest, slowest] += _FLAT_TOP_WEIGHT * (size / max(waves.shape)) ** 4 * (2 * np.eye(2) - 1)
    logarithms = np.log(power) - weights @ np.log(power)
    fitted, *_ = np.linalg.lstsq(normal, design.T @ (weights * logarithms), rcond=1e-9)
    return [factors / factors.mean() for factors in np.split(np.exp(fitted), starts[1:])]


def _cosine_basis(size: int) -> Floats:
    """The orthonormal (wave, voxel) matrix of the discrete cosine transform."""
    numbers, voxels = np.ogrid[:size, :size]
    basis = np.cos(np.pi * numbers * (voxels + 0.5) / size) * np.sqrt(np.where(numbers, 2, 1) / size)
    return np.asarray(basis, np.float32)


def _correlation_from(powers: Floats) -> Floats:
    """Solve power[k] = 1 + Σ over lags of correlation[lag] · 2 Σ_i basis[k, i] · basis[k, i + lag].

    A short block tells little of far lags, so those are drawn towards 0.
    """
    basis = _cosine_basis(len(powers))
    lags = np.arange(1, max(len(powers), LAGS + 1))
    design = np.stack([2 * (basis[:, lag:] * basis[:, :-lag]).sum(1) for lag in lags], 1)
    normal = design.T @ design + np.diag(_FAR_LAG_PENALTY * lags**2)
    return np.asarray(np.linalg.solve(normal, design.T @ (powers - 1))[:LAGS])
