"""Bringing voxels onto another grid."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans.intensity import filled
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

# Positions are rounded, so that one which misses a voxel's centre only by rounding needs no interpolation.
_POSITION_DECIMALS = 4


def along_axes(array: Array, positions: Sequence[Array], nearest: bool = False) -> Array:
    """Sample the last three axes at these fractional indices, one axis at a time. Past an edge, its value holds."""
    for axis, wanted in enumerate(positions, array.ndim - 3):
        array = _along_axis(array, axis, wanted, nearest)
    return array


def _along_axis(array: Array, axis: int, positions: Array, nearest: bool) -> Array:
    length = array.shape[axis]
    positions = np.clip(positions, 0, length - 1).round(_POSITION_DECIMALS)
    if np.array_equal(positions, np.arange(length)):
        return array
    if nearest:
        return array.take(np.floor(positions + 0.5).astype(int), axis)
    below = np.floor(positions).astype(int)
    values_below = array.take(below, axis)
    share_above = (positions - below).astype(np.float32)
    if not share_above.any():
        return values_below
    above = np.ceil(positions).astype(int)
    later_axes = array.ndim - 1 - axis
    share_above = share_above.reshape((-1,) + (1,) * later_axes)
    return np.asarray(values_below * (1 - share_above) + array.take(above, axis) * share_above)


def onto_grid(voxels: Array, affine: Array, grid: Volume) -> Array:
    """Resample voxels linearly onto another volume's grid, in world space, with zeros where they do not reach.

    Voxels that lie on that grid already are returned as they are, with no copy.
    """
    mapping = np.linalg.inv(affine) @ grid.affine
    if voxels.shape == grid.shape and np.allclose(mapping, np.eye(4), atol=1e-3):
        return voxels
    resampled = scipy.ndimage.affine_transform(
        voxels, mapping[:3], output_shape=grid.shape, output=np.float32, order=1, mode="grid-constant"
    )
    return np.asarray(resampled)


def blurred(voxels: Array, millimetres: float | Array, grid: Volume) -> Array:
    """Blur voxels on a volume's grid with a Gaussian of this standard deviation, or of one for each axis."""
    return np.asarray(scipy.ndimage.gaussian_filter(voxels, millimetres / grid.spacing, truncate=3))


def in_cubes(scan: Volume, size_mm: float) -> Volume:
    """A scan's first frame in voxels of this size along its own axes, with no NaN. Finer voxels are averaged."""
    steps = size_mm / scan.spacing
    voxels = filled(scan.frame(0))
    for axis, step in enumerate(steps):
        if step > 1:
            voxels = scipy.ndimage.gaussian_filter1d(voxels, 0.4 * np.sqrt(step**2 - 1), axis, mode="nearest")
        positions = np.arange(0, scan.shape[axis] - 0.5, step)
        voxels = _along_axis(voxels, axis, positions, nearest=False)
    return replace(scan, voxels=voxels, affine=scan.affine @ np.diag([*steps, 1.0]))


def block_at(voxels: Array, start: Array, size: Array) -> Array:
    """Copy a block of `size` voxels from `start`, as float32. Past an edge, its value holds."""
    # First the part that lies inside, which is at least the nearest voxel.
    low = np.minimum(np.maximum(start, 0), np.subtract(voxels.shape, 1))
    high = np.maximum(start + size, low + 1)
    block = voxels[tuple(map(slice, low, high))].astype(np.float32)
    offsets = (start - low).tolist()
    for axis, (offset, length) in enumerate(zip(offsets, size.tolist(), strict=True)):
        if block.shape[axis] != length:
            block = block.take(np.arange(offset, offset + length), axis, mode="clip")
    return block
