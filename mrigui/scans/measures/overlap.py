"""How well two masks agree."""

from collections.abc import Sequence

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.voxels import Array


def dice(found: Array, truth: Array) -> float:
    """NaN where both are empty."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * int(np.count_nonzero(found & truth)) / int(total) if total else np.nan


def hausdorff95(found: Array, truth: Array, spacing: Sequence[float] | Array) -> float:
    """The larger of the two 95th percentiles of surface-to-surface distance, in mm. NaN where either is empty."""
    if not found.any() or not truth.any():
        return np.nan
    box = nonzero_box(found | truth)
    first, second = (
        np.argwhere(mask[box] & ~scipy.ndimage.binary_erosion(mask[box])) * spacing for mask in (found, truth)
    )
    return float(
        max(np.percentile(scipy.spatial.KDTree(a).query(b)[0], 95) for a, b in ((first, second), (second, first)))
    )
