"""Drawing training patches."""

from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.data import Scan

# The shares of patches that stand for the end of a scan, for a scan of one slice, and for slices that lie far apart.
_SCAN_END_SHARE = 0.1
_SINGLE_SLICE_SHARE = 0.03
_FAR_APART_SHARE = 0.1
_FARTHEST_APART = 6


class Patch(NamedTuple):
    """A block of a scan, and where it came from."""

    voxels: Array
    """Of shape (1 or 2, slices, side, side): the clean patch, and then the noisy one if the scan has a partner."""
    centre: Array
    """An index of the scan."""
    axes: Array
    """The scan's axis that each of the patch's lies along."""


def draw_patch(scan: Scan, size: Array, rng: np.random.Generator, may_skip_slices: bool = False) -> Patch:
    """Draw a patch around a voxel of tissue, in a random plane where the scan allows, and flip it at random."""
    across = int(rng.integers(3)) if scan.any_plane else 0
    axes = np.roll((0, 1, 2), -across)
    if rng.random() < 0.5:
        axes = axes[[0, 2, 1]]
    step = rng.integers(2, _FARTHEST_APART + 1) if may_skip_slices and rng.random() < _FAR_APART_SHARE else 1
    centre = scan.tissue[rng.integers(len(scan.tissue))]
    volumes = [volume.transpose(axes)[::step] for volume in (scan.clean, scan.noisy) if volume is not None]
    voxels = _cut_around(centre[axes] // (step, 1, 1), volumes, size)
    flipped_axes = 1 + np.flatnonzero(rng.random(3) < 0.5)
    return Patch(np.flip(voxels, tuple(flipped_axes)), centre, axes)


def _cut_around(centre: Array, volumes: list[Array], size: Array) -> Array:
    """Cut the same block out of each volume. In the plane it is moved to lie inside, and what is outside is zero."""
    shape = np.array(volumes[0].shape)
    start = centre - size // 2
    start[1:] = np.clip(start[1:], 0, np.maximum(shape[1:] - size[1:], 0))
    first = np.maximum(start, 0)
    last = np.minimum(start + size, shape)
    in_volume = tuple(map(slice, first, last))
    in_block = tuple(map(slice, first - start, last - start))
    blocks = np.zeros((len(volumes), *size), volumes[0].dtype)
    for block, volume in zip(blocks, volumes, strict=True):
        block[in_block] = volume[in_volume]
    return blocks


def present_slices(slices: int, slab: int, rng: np.random.Generator) -> Array:
    """Draw which slices of a stack exist: usually all, but some stacks stand for a scan's end or a single slice.

    Each of the `slab` slices in the stack's middle is seen among `slices`. The first of them always exists.
    """
    offsets = np.arange(slices + slab - 1) - slices // 2
    draw = rng.random()
    if draw < _SINGLE_SLICE_SHARE:
        return np.asarray(offsets == 0)
    if draw >= _SINGLE_SLICE_SHARE + _SCAN_END_SHARE:
        return np.ones(len(offsets), bool)
    if rng.random() < 0.5:
        slices_before = slab * rng.integers(max(1, slices // 2 // slab))
        return np.asarray(offsets >= -slices_before)
    return np.asarray(offsets <= rng.integers(max(1, offsets[-1])))
