"""The last millimetres of a registration, by Gauss-Newton steps on the local correlation of two scans' detail.

Near each voxel one scan is taken to be a multiple of the other, so shading and contrast do not matter.
"""

from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans.geometry.resampling import blurred, onto_grid
from mrigui.scans.intensity import peak_of
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_DETAIL_VOXELS = (0.6, 2.5)
"""The widths of the two blurs whose difference is the detail that is compared, such as the folds of the cortex."""
_WINDOW_VOXELS = 9
_MOST_STEPS = 12
_MOST_POINTS = 60_000
_LONGEST_STEP_VOXELS = 1.5
_SETTLED_VOXELS = 0.03
_LEAST_MISFIT = 0.02
"""A misfit under this share of the detail's power adds no more weight to a place."""
_TINY = 1e-8


def _detail(scan: Volume) -> Array:
    scaled = scan.voxels / np.float32(peak_of(scan.voxels))
    fine, coarse = (blurred(scaled, width * scan.spacing.max(), scan) for width in _DETAIL_VOXELS)
    return np.asarray(fine - coarse)


def _local_mean(voxels: Array) -> Array:
    return np.asarray(scipy.ndimage.uniform_filter(voxels, _WINDOW_VOXELS))


def agreement(moved: Volume, fixed: Volume, inside: Array) -> float:
    """The median size of the local correlation of two scans' detail, over a mask on the fixed scan's grid.

    The sign is dropped, since what is bright in one contrast may be dark in another.
    """
    first = onto_grid(_detail(moved), moved.affine, fixed) * inside
    second = _detail(fixed) * inside
    powers = _local_mean(first**2)[inside] * _local_mean(second**2)[inside]
    return float(np.median(np.abs(_local_mean(first * second)[inside]) / np.sqrt(np.maximum(powers, _TINY**2))))


def refined(moving: Volume, fixed: Volume, start: Array, inside: Array, is_rigid: bool = True) -> Array:
    """Improve a matrix to the fixed scan's millimetres that is right to about two voxels.

    Both scans have cubic voxels of one size. Only the voxels `inside`, a mask on the fixed scan's grid, count.
    """
    indices = np.argwhere(inside)
    indices = indices[:: len(indices) // _MOST_POINTS + 1]
    at_points = tuple(indices.T)
    centre = fixed.to_world(indices.mean(0))
    offsets = np.column_stack([fixed.to_world(indices) - centre, np.ones(len(indices))])

    target = _detail(fixed)
    power = _local_mean(target**2)[at_points] + _TINY
    slopes = np.column_stack([slope[at_points] for slope in np.gradient(target)]) @ np.linalg.inv(fixed.affine[:3, :3])
    motions = _motions(is_rigid)
    effects = np.einsum("ni,mij,nj->nm", slopes, motions[:, :3], offsets, optimize=True)

    source = replace(moving, voxels=_detail(moving))
    matrix = start
    for _ in range(_MOST_STEPS):
        moved = onto_grid(source.voxels, matrix @ source.affine, fixed)
        gain = _local_mean(moved * target)[at_points] / power
        moved_power = _local_mean(moved**2)[at_points]
        misfit = np.maximum(moved_power - gain**2 * power, _LEAST_MISFIT * moved_power) + _TINY
        weights = 1 / np.sqrt(misfit)
        residuals = moved[at_points] - gain * target[at_points]
        amounts = np.linalg.lstsq(effects * (gain * weights)[:, None], residuals * weights)[0]
        motion = np.tensordot(amounts, motions, 1)
        furthest = np.abs(offsets @ motion.T).max() / fixed.spacing.max()
        step = scipy.linalg.expm(motion / max(1, furthest / _LONGEST_STEP_VOXELS))
        matrix = shift(centre) @ step @ shift(-centre) @ matrix
        if furthest < _SETTLED_VOXELS:
            break
    return matrix


def _motions(is_rigid: bool) -> Array:
    """The small motions that a step is made of, as (motions, 4, 4): shifts, and turns or any linear change."""
    entries = np.eye(16).reshape(4, 4, 4, 4)
    shifts = entries[:3, 3]
    if not is_rigid:
        return np.concatenate([shifts, entries[:3, :3].reshape(9, 4, 4)])
    turns = [entries[first, second] - entries[second, first] for first, second in ((0, 1), (0, 2), (1, 2))]
    return np.concatenate([shifts, turns])


def shift(millimetres: Array) -> Array:
    """The 4 × 4 matrix that moves every point by this much."""
    matrix = np.eye(4)
    matrix[:3, 3] = millimetres
    return matrix
