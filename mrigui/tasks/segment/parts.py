"""Erasing the separate parts of a label map that are too small or too faint to be believed."""

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.labels import without_small_components
from mrigui.scans.voxels import Array
from mrigui.tasks.segment.blueprint import Inputs

_NEIGHBOURS = np.ones((3, 3, 3))
_LEAST_MEAN_PROBABILITY = 0.7
_LEAST_WITH_FEWER_CONTRASTS = 0.85
"""With contrasts missing, more healthy tissue looks a little like a lesion."""


def drop_small_parts(labels: Array, inputs: Inputs, share: float, least_voxels: float) -> None:
    """Erase the parts under a share of the largest, or under a size: of each class, or of the outermost region."""
    if not share and not least_voxels:
        return
    labels = labels[nonzero_box(labels)]
    all_values = tuple(inputs.labels)
    groups = [all_values] if inputs.regions else [(value,) for value in all_values]
    for values in groups:
        mask = np.isin(labels, values)
        if share:
            labels[mask & ~without_small_components(mask, share)] = 0
        if least_voxels:
            parts, _ = scipy.ndimage.label(mask, _NEIGHBOURS)
            is_small = np.bincount(parts.ravel()) < least_voxels
            labels[mask & is_small[parts]] = 0


def drop_faint_parts(labels: Array, probability: Array, has_all_contrasts: bool) -> int:
    """Erase the parts of which the network is not sure on the whole, and return how many voxels they had.

    Unfamiliar healthy tissue gets probabilities a little over a half, and most of a lesion gets nearly 1.
    """
    least = _LEAST_MEAN_PROBABILITY if has_all_contrasts else _LEAST_WITH_FEWER_CONTRASTS
    box = nonzero_box(labels)
    parts, _ = scipy.ndimage.label(labels[box], _NEIGHBOURS)
    sizes = np.bincount(parts.ravel())
    is_faint = np.bincount(parts.ravel(), probability[box].ravel()) < least * sizes
    is_faint[0] = False
    labels[box][is_faint[parts]] = 0
    return int(sizes[is_faint].sum())
