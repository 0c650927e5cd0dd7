"""Drawing training patches."""

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.data import Scan

# The shares of patches that stand for the end of a scan, and for a scan of one slice.
_SCAN_END_SHARE = 0.1
_SINGLE_SLICE_SHARE = 0.03


def draw_patch(scan: Scan, slices: int, side: int, rng: np.random.Generator) -> Array:
    """Draw a patch around a voxel of tissue, in a random plane where the scan allows, and flip it at random.

    Its shape is (1 or 2, slices, side, side): the clean patch, and then the noisy one if the scan has a partner.
    """
    across = int(rng.integers(3)) if scan.any_plane else 0
    axes = np.roll((0, 1, 2), -across)
    centre = scan.tissue[rng.integers(len(scan.tissue))][axes]
    volumes = [volume.transpose(axes) for volume in (scan.clean, scan.noisy) if volume is not None]
    patch = _cut_around(centre, volumes, np.array([slices, side, side]))
    flipped_axes = 1 + np.flatnonzero(rng.random(3) < 0.5)
    patch = np.flip(patch, tuple(flipped_axes))
    return patch.swapaxes(2, 3) if rng.random() < 0.5 else patch


def _cut_around(centre: Array, volumes: list[Array], size: Array) -> Array:
    """Cut the same block out of each volume. In the plane it is moved to lie inside, and what is outside is zero."""
    shape = np.array(volumes[0].shape)
    start = centre - size // 2
    start[1:] = np.clip(start[1:], 0, np.maximum(shape[1:] - size[1:], 0))
    first = np.maximum(start, 0)
    last = np.minimum(start + size, shape)
    in_volume = tuple(map(slice, first, last))
    in_block = tuple(map(slice, first - start, last - start))
    blocks = np.zeros((len(volumes), *size), np.float32)
    for block, volume in zip(blocks, volumes, strict=True):
        block[in_block] = volume[in_volume]
    return blocks


def present_slices(slices: int, rng: np.random.Generator) -> Array:
    """Draw which of a patch's slices exist: usually all, but some patches stand for a scan's end or a single slice."""
    offsets = np.arange(slices) - slices // 2
    draw = rng.random()
    if draw < _SINGLE_SLICE_SHARE:
        return np.asarray(offsets == 0)
    if draw < _SINGLE_SLICE_SHARE + _SCAN_END_SHARE:
        towards_the_end = rng.choice([-1, 1])
        slices_left = rng.integers(max(1, slices // 2))
        return np.asarray(towards_the_end * offsets <= slices_left)
    return np.ones(slices, bool)
