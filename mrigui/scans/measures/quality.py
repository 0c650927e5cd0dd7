"""How well an image was restored. Every score is taken over the anatomy, so that empty air earns nothing."""

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from mrigui.scans.voxels import Array

ANATOMY = 0.05
"""The share of the peak above which a voxel counts as anatomy."""
LESION_DIAMETER_MM = 3.0
LESION_CONTRAST = 0.15
_LESIONS = 60
_SSIM_WINDOW = 7


def psnr(estimate: Array, truth: Array, peak: float) -> float:
    errors = (estimate - truth)[truth > ANATOMY * peak]
    return float(10 * np.log10(peak**2 / max(np.mean(errors**2.0), 1e-12 * peak**2))) if errors.size else np.nan


def ssim(estimate: Array, truth: Array, peak: float) -> float:
    """Slice by slice along the first axis."""
    if min(truth.shape[1:]) < _SSIM_WINDOW or not (inside := truth > ANATOMY * peak).any():
        return np.nan
    _, similarity = structural_similarity(estimate, truth, data_range=peak, full=True, channel_axis=0)
    return float(similarity[inside].mean())


def nmse(estimate: Array, truth: Array, peak: float) -> float:
    inside = truth > ANATOMY * peak
    return (
        float(np.mean(((estimate - truth)[inside] / peak) ** 2) / np.mean((truth[inside] / peak) ** 2))
        if inside.any()
        else np.nan
    )


def rank_agreement(uncertainty: Array, estimate: Array, truth: Array, peak: float) -> float:
    """Spearman's correlation between a claimed uncertainty and the true error."""
    from scipy.stats import spearmanr  # slow to import

    inside = truth > ANATOMY * peak
    return float(spearmanr(uncertainty[inside], np.abs(estimate - truth)[inside]).statistic)


def small_lesions(voxels: Array, spacing: Array, peak: float, seed: int = 0) -> Array:
    """What to add to a scan to put small balls in its tissue, half of them bright and half dark."""
    half = np.floor(LESION_DIAMETER_MM / 2 / spacing).astype(int)
    offsets = np.indices(2 * half + 1).T.reshape(-1, 3) - half
    ball = offsets[np.linalg.norm(offsets * spacing, axis=1) <= LESION_DIAMETER_MM / 2]
    tissue = ndimage.minimum_filter(voxels, 2 * half + 1, mode="constant") > 2 * LESION_CONTRAST * peak
    centres, change = np.flatnonzero(tissue), np.zeros(voxels.shape, np.float32)
    chosen = np.random.default_rng(seed).choice(centres, min(_LESIONS, len(centres)), replace=False)
    for number, centre in enumerate(chosen):
        change[tuple((np.unravel_index(centre, voxels.shape) + ball).T)] = (-1) ** number * LESION_CONTRAST * peak
    return change


def contrast_kept(with_lesions: Array, without: Array, lesions: Array) -> float:
    """The share of the lesions' contrast that is left, from two restorations that differ by the lesions alone."""
    inside = lesions != 0
    return float(np.mean((with_lesions - without)[inside] / lesions[inside])) if inside.any() else np.nan
