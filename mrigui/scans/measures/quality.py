"""How well an image was restored. Every score is taken over the anatomy, so that empty air earns nothing."""

import numpy as np
import scipy
from skimage.metrics import structural_similarity

from mrigui.scans.voxels import Array

ANATOMY = 0.05
"""The share of the peak above which a voxel counts as anatomy."""
LESION_DIAMETER_MM = 3.0
LESION_CONTRAST = 0.15
"""How much brighter or darker a test lesion is than its tissue, as a share of the peak."""
_LESIONS = 60
_SSIM_WINDOW = 7
# As a share of the peak's square. It gives a perfect estimate 120 dB, and not infinity.
_LEAST_SQUARED_ERROR = 1e-12


def _anatomy(truth: Array, peak: float) -> Array:
    return truth > ANATOMY * peak


def psnr(estimate: Array, truth: Array, peak: float) -> float:
    """Compute the peak signal-to-noise ratio in dB: 10 log10(peak^2 / mean squared error). NaN without anatomy."""
    errors = (estimate - truth)[_anatomy(truth, peak)]
    if not errors.size:
        return np.nan
    squared_error = max(np.mean(errors**2.0), _LEAST_SQUARED_ERROR * peak**2)
    return float(10 * np.log10(peak**2 / squared_error))


def ssim(estimate: Array, truth: Array, peak: float) -> float:
    """Compute the structural similarity, slice by slice along the first axis.

    It is NaN without anatomy, and for slices that are narrower than its window.
    """
    inside = _anatomy(truth, peak)
    if min(truth.shape[1:]) < _SSIM_WINDOW or not inside.any():
        return np.nan
    _, similarity = structural_similarity(estimate, truth, data_range=peak, full=True, channel_axis=0)
    return float(similarity[inside].mean())


def nmse(estimate: Array, truth: Array, peak: float) -> float:
    """Compute the normalised mean squared error: mean((estimate - truth)^2) / mean(truth^2). NaN without anatomy."""
    inside = _anatomy(truth, peak)
    if not inside.any():
        return np.nan
    squared_error = np.mean(((estimate - truth)[inside] / peak) ** 2)
    squared_signal = np.mean((truth[inside] / peak) ** 2)
    return float(squared_error / squared_signal)


def rank_agreement(uncertainty: Array, estimate: Array, truth: Array, peak: float) -> float:
    """Compute Spearman's correlation between a claimed uncertainty and the true error."""
    from scipy.stats import spearmanr  # slow to import

    inside = _anatomy(truth, peak)
    errors = np.abs(estimate - truth)[inside]
    return float(spearmanr(uncertainty[inside], errors).statistic)


def small_lesions(voxels: Array, spacing: Array, peak: float, seed: int = 0) -> Array:
    """Make the array that, added to a scan, puts small balls in its tissue: half of them bright and half dark."""
    reach = np.floor(LESION_DIAMETER_MM / 2 / spacing).astype(int)
    box_shape = 2 * reach + 1
    box_offsets = np.indices(box_shape).T.reshape(-1, 3) - reach
    ball_offsets = box_offsets[np.linalg.norm(box_offsets * spacing, axis=1) <= LESION_DIAMETER_MM / 2]
    # A ball goes only where all of it lies in tissue that is bright enough to be darkened.
    has_room = scipy.ndimage.minimum_filter(voxels, box_shape, mode="constant") > 2 * LESION_CONTRAST * peak
    candidates = np.flatnonzero(has_room)
    rng = np.random.default_rng(seed)
    centres = rng.choice(candidates, min(_LESIONS, len(candidates)), replace=False)
    change = np.zeros(voxels.shape, np.float32)
    for number, centre in enumerate(centres):
        ball = np.unravel_index(centre, voxels.shape) + ball_offsets
        sign = -1 if number % 2 else 1
        change[tuple(ball.T)] = sign * LESION_CONTRAST * peak
    return change


def contrast_kept(with_lesions: Array, without: Array, lesions: Array) -> float:
    """Measure the share of the lesions' contrast that is left, from two restorations that differ by them alone."""
    inside = lesions != 0
    if not inside.any():
        return np.nan
    return float(np.mean((with_lesions - without)[inside] / lesions[inside]))
