"""Cutting a scan into the blocks of tissue from which its noise is estimated."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrigui.physics.noise_map import Blocks
from mrigui.physics.noise_spectrum import LEAST_BLOCKS, Waves
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_DEPTH = 4
_SIDE = 8
_MOST_VOXELS = 4_000_000
_OVERLAP_UNDER_BLOCKS = 2000
_MOST_MASKED = 0.02
_LEAST_BRIGHTNESS = 0.45
"""As a share of the brightness of typical tissue."""
_LEAST_MEAN_PER_DEVIATION = 2.3
"""That of air, whose noise is not normal, is 1.9."""
_ROUNDING = 1e-5
_MOST_CONSTANT_SHARE = 0.2
_COARSE_PIXEL_MM = 2.3


def has_coarse_pixels(scan: Volume) -> bool:
    """Whether a block is too large to lie in flat tissue, so that anatomy would pass for correlated noise."""
    return scan.calibrated and float(np.median(scan.spacing)) > _COARSE_PIXEL_MM


def tissue_blocks(voxels: Array, peak: float) -> Blocks | None:
    """Find the blocks of a (slices, rows, columns) scan that lie in bright tissue, in units of `peak`.

    Air is no guide, since scanners suppress it and many scans have it zeroed. None means that there are too few
    blocks, or that much of the tissue has no noise at all.
    """
    if min(voxels.shape[1:]) < _SIDE:
        return None
    shape = (min(_DEPTH, len(voxels)), _SIDE, _SIDE)
    steps = _steps_between_blocks(voxels.shape, shape)
    windows = sliding_window_view(voxels, shape)[tuple(slice(None, None, step) for step in steps)]
    blocks = np.array(windows, np.float32, order="C").reshape(-1, math.prod(shape))
    blocks[~np.isfinite(blocks).all(1)] = 0
    blocks /= peak

    is_unmasked = np.count_nonzero(blocks, axis=1) >= (1 - _MOST_MASKED) * blocks.shape[1]
    means = blocks.mean(1)
    brightness = np.abs(means) * is_unmasked
    if not brightness.any():
        return None
    blocks -= means[:, None]
    deviations = np.sqrt(np.einsum("bv,bv->b", blocks, blocks) / blocks.shape[1])
    is_bright = brightness > _LEAST_BRIGHTNESS * np.average(brightness, weights=brightness)
    is_constant = deviations < _ROUNDING
    is_tissue = is_bright & ~is_constant & (brightness > _LEAST_MEAN_PER_DEVIATION * deviations)
    if is_tissue.sum() < LEAST_BLOCKS or is_constant[is_bright].mean() > _MOST_CONSTANT_SHARE:
        return None

    grid = windows.shape[:3]
    places = [step * np.arange(count) + (side - 1) / 2 for step, count, side in zip(steps, grid, shape, strict=True)]
    waves = Waves(shape)
    return Blocks(waves, waves.powers_in(blocks[is_tissue]), is_tissue.reshape(grid), places)


def _steps_between_blocks(scan: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    """The blocks of a small scan overlap, and those of a large one leave slices out."""
    voxels = math.prod(scan)
    if voxels < _OVERLAP_UNDER_BLOCKS * math.prod(block):
        return tuple(math.ceil(side / 2) for side in block)
    depth, *plane = block
    return (max(depth, round(depth * voxels / _MOST_VOXELS)), *plane)
