"""Checking that two scans differ by their noise alone, so that each can be the other's target.

See Lehtinen et al., "Noise2Noise" (2018). Where the head moved between them, a network would learn to blur.
"""

import numpy as np
import scipy

from mrigui.errors import UserError
from mrigui.scans.intensity import peak_of
from mrigui.scans.voxels import Array

_TISSUE = 0.15
_SMOOTHING_VOXELS = 1.5
_EDGE_QUANTILE = 0.9
_LEAST_DIFFERENCE = 1e-4
_LEAST_CORRELATION = 0.9
_MOST_POWER_AT_EDGES = 2.0
"""Noise makes the scans differ as much in flat tissue as at edges. Movement shows at edges alone."""


def matched_repeat(name: str, scan: Array, repeat: Array) -> Array:
    """Scale a repeat to its scan's brightness. Raises `UserError` if more than noise sets them apart, or nothing."""
    smooth_scan = scipy.ndimage.gaussian_filter(scan / peak_of(scan), _SMOOTHING_VOXELS)
    smooth_repeat = scipy.ndimage.gaussian_filter(repeat / peak_of(repeat), _SMOOTHING_VOXELS)
    mean = (smooth_scan + smooth_repeat) / 2
    is_tissue = (mean > _TISSUE) & (scan > 0) & (repeat > 0)
    if not is_tissue.any() or np.corrcoef(smooth_scan.ravel(), smooth_repeat.ravel())[0, 1] < _LEAST_CORRELATION:
        raise UserError(f"{name} and its repeat do not show the same image.")

    matched = repeat * np.float32(scan[is_tissue].mean(dtype=float) / repeat[is_tissue].mean(dtype=float))
    power = np.square((scan - matched)[is_tissue] / peak_of(scan))
    if power.mean() < _LEAST_DIFFERENCE**2:
        raise UserError(f"{name} and its repeat are copies of one scan, with the same noise.")
    slope = scipy.ndimage.morphological_gradient(mean, 3)[is_tissue]
    at_edges = power[slope >= np.quantile(slope, _EDGE_QUANTILE)].mean()
    in_flat_tissue = power[slope <= np.median(slope)].mean()
    if at_edges > _MOST_POWER_AT_EDGES * in_flat_tissue:
        raise UserError(f"{name} and its repeat differ at edges, as after a movement: register the repeat to the scan.")
    return np.asarray(matched)
