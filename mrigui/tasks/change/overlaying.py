"""Laying the earlier scan over the later one, exactly enough to subtract them."""

from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans.geometry.refinement import refined
from mrigui.scans.geometry.resampling import in_cubes, onto_grid
from mrigui.scans.intensity import filled
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_CUBE_MM = 1.5
_MOST_STRETCH = 0.05
"""Two scanners' millimetres differ by a percent or two. A fit that stretches by more than this has gone astray."""


def cropped(volume: Volume, box: tuple[slice, ...]) -> Volume:
    """A box of a volume's voxels, where it lay."""
    affine = volume.affine.copy()
    affine[:3, 3] = volume.to_world(np.array([part.start for part in box]))
    return replace(volume, voxels=volume.voxels[box], affine=affine)


def fitted_to_brain(earlier: Volume, later: Volume, rigid: Array, brain: Array) -> Array:
    """Improve a rigid matrix on the brain alone, a mask of the later scan. It may then stretch and shear a little."""
    fixed = in_cubes(later, _CUBE_MM)
    inside = (onto_grid(brain, later.affine, fixed) > 0.5) & covered_by(earlier, rigid, fixed)
    if not inside.any():
        return rigid
    matrix = refined(in_cubes(earlier, _CUBE_MM), fixed, rigid, inside, is_rigid=False)
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    return matrix if np.abs(stretches - 1).max() < _MOST_STRETCH else rigid


def covered_by(scan: Volume, matrix: Array, grid: Volume) -> Array:
    """Which voxels of a grid lie within a scan that is moved by `matrix`. Unknown voxels are not within it."""
    mapping = np.linalg.inv(matrix @ scan.affine) @ grid.affine
    is_known = np.isfinite(scan.voxels).astype(np.uint8)
    # A voxel in the outer half of the first or last slice counts, so that a scan covers itself.
    inside = scipy.ndimage.affine_transform(
        is_known, mapping[:3], output_shape=grid.shape, order=0, mode="grid-constant"
    )
    return np.asarray(inside > 0)


def resampled(scan: Volume, matrix: Array, grid: Volume) -> Array:
    """A scan that is moved by `matrix`, on another grid. Cubic splines blur it less than straight lines would."""
    mapping = np.linalg.inv(matrix @ scan.affine) @ grid.affine
    voxels = filled(scan.voxels)
    # Where the grid's voxels are larger, each is the mean of several.
    widths = np.sqrt(np.maximum(np.square(mapping[:3, :3]).sum(1) - 1, 0) / 12)
    voxels = scipy.ndimage.gaussian_filter(voxels, widths)
    moved = scipy.ndimage.affine_transform(voxels, mapping[:3], output_shape=grid.shape, order=3, mode="nearest")
    return np.asarray(np.clip(moved, voxels.min(), voxels.max()))
