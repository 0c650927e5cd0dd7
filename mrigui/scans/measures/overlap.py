"""How well two masks agree."""

from collections.abc import Sequence

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.voxels import Array


def dice(found: Array, truth: Array) -> float:
    """Compute the Dice overlap of two masks: 2 |A and B| / (|A| + |B|). It is NaN where both are empty."""
    total = int(np.count_nonzero(found) + np.count_nonzero(truth))
    if not total:
        return np.nan
    shared = int(np.count_nonzero(found & truth))
    return 2 * shared / total


def hausdorff95(found: Array, truth: Array, spacing: Sequence[float] | Array) -> float:
    """Compute the 95% Hausdorff distance between two masks, in millimetres. It is NaN where either is empty.

    It is the larger of the two 95th percentiles of the distances from one surface to the other.
    """
    if not found.any() or not truth.any():
        return np.nan
    box = nonzero_box(found | truth)
    found_surface = _surface_points(found[box], spacing)
    true_surface = _surface_points(truth[box], spacing)
    return max(_distance95(true_surface, found_surface), _distance95(found_surface, true_surface))


def _surface_points(mask: Array, spacing: Sequence[float] | Array) -> Array:
    """List the positions of a mask's outermost voxels, in millimetres."""
    surface = mask & ~scipy.ndimage.binary_erosion(mask)
    return np.asarray(np.argwhere(surface) * spacing)


def _distance95(points: Array, surface: Array) -> float:
    distances, _ = scipy.spatial.KDTree(surface).query(points)
    return float(np.percentile(distances, 95))
