"""A scan's resolution, as one matrix for each axis: it blurs, measures slices, and interpolates between them again."""

import numpy as np

from mrigui.scans.voxels import Array

_THICK_SHARE = 0.42
_THICKNESS_VOXELS = (2.0, 7.5)
_SHARE_BY_AXIS = (0.12, 0.12, 0.76)
"""How often thick slices are sagittal, coronal and axial."""
_THIN_MM = 1.5


def draw_slicing(side: int, slice_mm: float, is_real: bool, rng: np.random.Generator) -> Array:
    """Draw the matrices (axis, output, input) for a patch. A real scan has its own blur, and perhaps thick slices."""
    sigma = rng.uniform(0.2, 0.5) if is_real else rng.uniform(0.4, 0.85)
    matrices = np.stack([gaussian_matrix(side, sigma * rng.uniform(0.9, 1.1)) for _ in range(3)])
    if slice_mm < _THIN_MM and rng.random() < _THICK_SHARE:
        axis = rng.choice(3, p=_SHARE_BY_AXIS)
        matrices[axis] = _thick_slices(side, rng.uniform(*_THICKNESS_VOXELS), rng)
    return matrices


def gaussian_matrix(side: int, sigma: float) -> Array:
    """The matrix that blurs a row of voxels by a Gaussian."""
    positions = np.arange(side)
    weights = np.exp(-0.5 * np.square((positions[:, None] - positions) / sigma))
    weights[weights < 1e-6] = 0  # tiny numbers slow a CPU down many times
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _thick_slices(side: int, spacing: float, rng: np.random.Generator) -> Array:
    """The matrix that measures slices `spacing` voxels apart, with a gap, and interpolates linearly between them."""
    positions = np.arange(side)
    centres = np.arange(-rng.uniform(0, spacing), side + spacing, spacing)
    half_thickness = spacing * rng.uniform(0.75, 1) / 2
    distances = np.abs(centres.clip(0, side - 1)[:, None] - positions)
    profiles = np.clip(half_thickness + 0.5 - distances, 0, 1)
    interpolation = np.clip(1 - np.abs(positions[:, None] - centres) / spacing, 0, 1)
    return np.asarray(interpolation @ (profiles / profiles.sum(1, keepdims=True)))
