"""Taking out a receive coil's shading, which a model mistakes for a wide, faint lesion."""

import itertools

import numpy as np

from mrigui.scans.intensity import even_grid
from mrigui.scans.voxels import Array

_SAMPLES = 150_000
_POWERS = [powers for powers in itertools.product(range(3), repeat=3) if 0 < sum(powers) <= 2]
"""The terms of a quadratic in three coordinates, which is too stiff to follow a tumour."""
_LEAST_SAMPLES = 1000
_ROUNDS = 8
_OUTLIER_DEVIATIONS = 4.0
"""A sample that lies this many median deviations from the fit has no weight."""
_LARGEST_LOG_GAIN = 0.7


def unshaded(voxels: Array, tissues: Array) -> Array:
    """Divide a masked scan by a smooth gain, so that each tissue is about as bright everywhere.

    `tissues` numbers the tissue of each voxel, and is 0 where that is not known. The fit is of
    log(voxel) = level of its tissue + quadratic(position), with Tukey's weights, so that a lesion drops out.
    """
    sampled = even_grid(voxels.shape, _SAMPLES)
    is_used = (tissues[sampled] > 0) & (voxels[sampled] > 0) & np.isfinite(voxels[sampled])
    if np.count_nonzero(is_used) < _LEAST_SAMPLES:
        return voxels
    indices = np.argwhere(is_used) * [part.step for part in sampled]
    middle = indices.mean(0)
    spread = indices.std(0) + 1
    positions = (indices - middle) / spread
    kinds = tissues[sampled][is_used]
    terms = [np.prod(positions**powers, axis=1) for powers in _POWERS]
    design = np.column_stack([*terms, *(kinds == kind for kind in np.unique(kinds))])
    coefficients = _robust_fit(design, np.log(voxels[sampled][is_used], dtype=float))

    axes = np.ogrid[tuple(slice(0, size) for size in voxels.shape)]
    x, y, z = (((axis - at) / by).astype(np.float32) for axis, at, by in zip(axes, middle, spread, strict=True))
    log_gain = np.zeros(voxels.shape, np.float32)
    for coefficient, (i, j, k) in zip(coefficients.tolist(), _POWERS, strict=False):
        log_gain += coefficient * x**i * y**j * z**k
    return np.asarray(voxels * np.exp(-log_gain.clip(-_LARGEST_LOG_GAIN, _LARGEST_LOG_GAIN)), np.float32)


def _robust_fit(design: Array, values: Array) -> Array:
    root_weights = np.ones(len(values))
    for _ in range(_ROUNDS):
        coefficients = np.linalg.lstsq(design * root_weights[:, None], values * root_weights, rcond=None)[0]
        misfit = np.abs(values - design @ coefficients)
        limit = _OUTLIER_DEVIATIONS * np.median(misfit) + np.finfo(np.float32).eps
        root_weights = np.maximum(1 - (misfit / limit) ** 2, 0)
    return np.asarray(coefficients)
