"""Bringing voxels onto another grid."""

from collections.abc import Sequence

import numpy as np
import scipy

from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array


def along_axes(array: Array, positions: Sequence[Array], nearest: bool = False) -> Array:
    """Sample the last three axes at these indices, one axis at a time. Past an edge, the edge's value holds."""
    for axis, wanted in enumerate(positions, array.ndim - 3):
        wanted = np.clip(wanted, 0, array.shape[axis] - 1).round(4)
        if np.array_equal(wanted, np.arange(array.shape[axis])):
            continue
        below = np.floor(wanted + 0.5 * nearest).astype(int)
        sampled = array.take(below, axis)
        if not nearest and (share := (wanted - below).astype(np.float32)).any():
            share = share.reshape(-1, *[1] * (array.ndim - 1 - axis))
            sampled = sampled * (1 - share) + array.take(np.ceil(wanted).astype(int), axis) * share
        array = sampled
    return array


def onto_grid(voxels: Array, affine: Array, grid: Volume) -> Array:
    """Linearly, in world space, with zeros where `voxels` does not reach."""
    mapping = np.linalg.inv(affine) @ grid.affine
    if voxels.shape == grid.shape and np.allclose(mapping, np.eye(4), atol=1e-3):
        return voxels
    return np.asarray(
        scipy.ndimage.affine_transform(voxels, mapping, 0, grid.shape, np.float32, order=1, mode="grid-constant")
    )


def block_at(voxels: Array, start: Array, size: Array) -> Array:
    """A float32 copy. Past an edge, the edge's value holds."""
    low = np.minimum(np.maximum(start, 0), np.subtract(voxels.shape, 1))
    block = voxels[tuple(map(slice, low, np.maximum(start + size, low + 1)))].astype(np.float32)
    for axis, (first, length) in enumerate(zip((start - low).tolist(), size.tolist(), strict=True)):
        if block.shape[axis] != length:
            block = block.take(np.arange(first, first + length), axis, mode="clip")
    return block
