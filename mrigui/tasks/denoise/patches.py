"""Drawing training patches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrigui.scans.voxels import Array, Region
from mrigui.tasks.denoise.data import Scan

# The shares of patches that stand for the end of a scan, for a scan of one slice, and for slices that lie far apart.
_SCAN_END_SHARE = 0.1
_SINGLE_SLICE_SHARE = 0.03
_FAR_APART_SHARE = 0.1
_FARTHEST_APART = 6


class Patch(NamedTuple):
    """Where in a scan a patch lies, and which way round it is."""

    region: Region
    """In the scan's order of axes. It may reach past the scan."""
    axes: tuple[int, ...]
    """The scan's axis that each of the patch's lies along."""
    flipped_axes: tuple[int, ...]

    def cut_from(self, voxels: Array) -> Array:
        """Copy the patch out of a scan. What lies outside that is zero."""
        in_scan = []
        in_block = []
        for part, size in zip(self.region, voxels.shape, strict=True):
            before = max(0, math.ceil(-part.start / part.step))
            inside = range(part.start + before * part.step, min(part.stop, size), part.step)
            in_scan.append(slice(inside.start, inside.stop, inside.step))
            in_block.append(slice(before, before + len(inside)))
        block = np.zeros([(part.stop - part.start) // part.step for part in self.region], voxels.dtype)
        block[tuple(in_block)] = voxels[tuple(in_scan)]
        return self.oriented(block)

    def oriented(self, block: Array) -> Array:
        """Turn the values of the patch's region the way that the patch lies."""
        return np.flip(block.transpose(self.axes), self.flipped_axes)


def draw_patch(scan: Scan, size: Sequence[int], rng: np.random.Generator, may_skip_slices: bool = False) -> Patch:
    """Draw a patch around a voxel of tissue, in a random plane where the scan allows, and flip it at random.

    `size` is (slices, rows, columns). In the plane, the patch is moved to lie inside the scan.
    """
    across = int(rng.integers(3)) if scan.any_plane else 0
    down, along = rng.permutation([axis for axis in range(3) if axis != across]).tolist()
    step = int(rng.integers(2, _FARTHEST_APART + 1)) if may_skip_slices and rng.random() < _FAR_APART_SHARE else 1
    centre = scan.tissue[rng.integers(len(scan.tissue))].tolist()
    slices, *plane = size
    first = centre[across] - slices // 2 * step
    parts = {across: slice(first, first + slices * step, step)}
    for axis, side in zip((down, along), plane, strict=True):
        start = max(0, min(centre[axis] - side // 2, scan.target.shape[axis] - side))
        parts[axis] = slice(start, start + side, 1)
    flipped_axes = np.flatnonzero(rng.random(3) < 0.5).tolist()
    return Patch(tuple(parts[axis] for axis in range(3)), (across, down, along), tuple(flipped_axes))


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
