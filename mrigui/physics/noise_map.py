"""Estimating how the level of a scan's noise varies from place to place. `noise_spectrum` has the model.

Each block gives its own variance, from the waves that hold least anatomy. The map is a smooth average of their
logarithms, in which flat blocks count most. Parallel imaging and shading correction vary over centimetres.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrigui.physics.noise_spectrum import Floats, Spectrum, Waves, estimate_spectrum, trust_in

_ROUNDS = 2
_TOLERATED_ANATOMY = 0.1
_ROUGH_ANATOMY_GAIN = 1.5
"""Rough blocks hold edges, which put this much more into the fast waves than flat blocks' anatomy does."""
_OUTLIER_LOGARITHM = 0.5
_SMOOTHING_VOXELS = (25.0, 10.0)
"""The deviations of two Gaussian windows. Where the narrow one finds little flat tissue, the wide one decides."""
_LEAST_EVIDENCE = (0.005, 0.05)
_TINY = 1e-16


class Blocks(NamedTuple):
    """The blocks of a scan's tissue, which lie on a coarse grid."""

    waves: Waves
    powers: Floats
    """Of shape (block, wave)."""
    is_tissue: Floats
    """Which points of the grid have a block."""
    places: Sequence[Floats]
    """For each axis, the indices of the scan at which the grid's points lie."""


def estimate_noise(blocks: Blocks) -> tuple[Spectrum, Floats]:
    """Estimate the noise's spectrum, and its deviation at each point of the grid. Each estimate improves the other."""
    variances = np.ones(blocks.is_tissue.shape, np.float32)
    for round_number in range(_ROUNDS):
        spectrum = estimate_spectrum(blocks.powers, variances[blocks.is_tissue], blocks.waves)
        variances = _variance_map(blocks, spectrum, variances if round_number else None)
    return spectrum, np.sqrt(variances)


def _variance_map(blocks: Blocks, spectrum: Spectrum, guess: Floats | None) -> Floats:
    waves = blocks.waves
    fast_weights = trust_in(waves, spectrum.noise, spectrum.anatomy_share, _TOLERATED_ANATOMY)
    slow_weights = waves.is_slow / waves.is_slow.sum()
    # Both would be the noise's variance in a block with no anatomy.
    fast_power = blocks.powers @ (fast_weights / spectrum.noise).astype(np.float32) + _TINY
    slow_power = blocks.powers @ (slow_weights / spectrum.noise).astype(np.float32)
    leak = (fast_weights @ spectrum.anatomy_share) / (slow_weights @ spectrum.anatomy_share + _TINY)

    variances = np.full(blocks.is_tissue.shape, np.quantile(fast_power, 0.25)) if guess is None else guess
    for _ in range(_ROUNDS):
        expected = variances[blocks.is_tissue]
        anatomy_share = _ROUGH_ANATOMY_GAIN * min(leak, 1) * np.maximum(slow_power / expected - 1, 0)
        logarithms = np.log(fast_power / (1 + anatomy_share))
        weights = 1 / np.square(_TOLERATED_ANATOMY + anatomy_share)
        if guess is not None:
            weights /= 1 + np.square((logarithms - np.log(expected)) / _OUTLIER_LOGARITHM)
        variances = np.exp(_smoothed(logarithms, weights, blocks))
    return np.asarray(variances, np.float32)


def _smoothed(values: Floats, weights: Floats, blocks: Blocks) -> Floats:
    """Spread the blocks' values over the whole grid, as weighted local means."""
    weighted = np.zeros((2, *blocks.is_tissue.shape))
    weighted[:, blocks.is_tissue] = np.stack([weights * values, weights]) / weights.mean()
    means = np.full(blocks.is_tissue.shape, np.average(values, weights=weights))
    for width, least_evidence in zip(_SMOOTHING_VOXELS, _LEAST_EVIDENCE, strict=True):
        sums, evidence = (_blurred(grid, blocks.places, width) for grid in weighted)
        means = (sums + least_evidence * means) / (evidence + least_evidence)
    return means


def _blurred(grid: Floats, places: Sequence[Floats], width: float) -> Floats:
    for along_axis in places:
        window = np.exp(-0.5 * np.square((along_axis[:, None] - along_axis) / width))
        grid = np.tensordot(grid, window / window.sum(0), (0, 0))  # this moves the axis to the end
    return grid
