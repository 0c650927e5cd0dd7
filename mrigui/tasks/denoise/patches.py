"""Drawing training patches."""

import numpy as np

from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.data import Scan

_SCAN_END_SHARE = 0.1
_SINGLE_SLICE_SHARE = 0.03


def draw_patch(scan: Scan, slices: int, side: int, rng: np.random.Generator) -> Array:
    """(1 or 2, slices, side, side) around a voxel of tissue: clean, and noisy if the scan has that."""
    across = int(rng.integers(3)) if scan.any_plane else 0
    centre = np.roll(scan.tissue[rng.integers(len(scan.tissue))], -across)
    volumes = [v.transpose(np.roll((0, 1, 2), -across)) for v in (scan.clean, scan.noisy) if v is not None]
    size, shape = np.array([slices, side, side]), np.array(volumes[0].shape)
    start = centre - size // 2
    start[1:] = np.clip(start[1:], 0, np.maximum(shape[1:] - side, 0))
    first, last = np.maximum(start, 0), np.minimum(start + size, shape)
    patch = np.zeros((len(volumes), *size), np.float32)
    for layer, volume in zip(patch, volumes, strict=True):
        layer[tuple(map(slice, first - start, last - start))] = volume[tuple(map(slice, first, last))]
    patch = np.flip(patch, tuple(1 + np.flatnonzero(rng.random(3) < 0.5)))
    return patch.swapaxes(2, 3) if rng.random() < 0.5 else patch


def present_slices(slices: int, rng: np.random.Generator) -> Array:
    """Which neighbours exist: all of them, except at the ends of a scan and in a single slice."""
    offsets, draw = np.arange(slices) - slices // 2, rng.random()
    if draw < _SINGLE_SLICE_SHARE:
        return np.asarray(offsets == 0)
    if draw < _SINGLE_SLICE_SHARE + _SCAN_END_SHARE:
        return np.asarray(rng.choice([-1, 1]) * offsets <= rng.integers(max(1, slices // 2)))
    return np.ones(slices, bool)
