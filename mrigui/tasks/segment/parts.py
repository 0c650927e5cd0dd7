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
_LIKELY = 0.9
_CERTAIN = 0.98
_LEAST_CORE_ML = 5.0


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


def drop_faint_parts(labels: Array, probability: Array, voxel_millilitres: float, has_all_contrasts: bool) -> float:
    """Erase the parts of which the network is not sure on the whole, and return their volume in mL.

    Unfamiliar healthy tissue gets probabilities a little over a half, and most of a lesion gets nearly 1. A lesion may
    be joined to such tissue, so where a faint part has a large and certain core, the likely voxels around that stay.
    """
    least = _LEAST_MEAN_PROBABILITY if has_all_contrasts else _LEAST_WITH_FEWER_CONTRASTS
    box = nonzero_box(labels)
    probability = probability[box]
    parts, _ = scipy.ndimage.label(labels[box], _NEIGHBOURS)
    is_faint_part = np.bincount(parts.ravel(), probability.ravel()) < least * np.bincount(parts.ravel())
    is_faint = is_faint_part[parts] & (parts > 0)

    likely_parts, count = scipy.ndimage.label(is_faint & (probability > _LIKELY), _NEIGHBOURS)
    certain_voxels = np.bincount(likely_parts[is_faint & (probability > _CERTAIN)], minlength=count + 1)
    has_core = certain_voxels * voxel_millilitres >= _LEAST_CORE_ML
    erased = is_faint & ~has_core[likely_parts]
    labels[box][erased] = 0
    return float(np.count_nonzero(erased) * voxel_millilitres)
