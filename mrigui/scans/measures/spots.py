"""What a restoration does to small spots: those that it invents, and the real lesions that it fades."""

import numpy as np
from scipy import ndimage

from mrigui.scans.measures.quality import ANATOMY, LESION_CONTRAST, LESION_DIAMETER_MM
from mrigui.scans.voxels import Array

VISIBLE_CONTRAST = LESION_CONTRAST / 3
"""From this share of the peak on, a spot counts as one that a reader may notice."""
SMALL_LESION_MM3 = 100.0
_SURROUNDINGS_PER_SPOT = 3
"""The width of the tissue that a spot is compared with, over its own."""
_RING_VOXELS = 2
_MM3_PER_LITRE = 1e6
_TOUCHING = np.ones((3, 3, 3), bool)


def invented_spots(estimate: Array, truth: Array, spacing: Array, peak: float) -> float:
    """Count the visible 3 mm spots that a 3D estimate has and the truth lacks, for each litre of anatomy.

    A spot counts where it stands out from its surroundings by `VISIBLE_CONTRAST` more than the truth does there, and by
    that much in all. So a true spot that was erased does not count. NaN without anatomy.
    """
    anatomy = truth > ANATOMY * peak
    if not anatomy.any():
        return np.nan
    shown = _spot_contrast(estimate / peak, spacing)
    added = shown - _spot_contrast(truth / peak, spacing)
    count = 0
    for sign in (1, -1):
        is_invented = anatomy & (np.minimum(sign * shown, sign * added) > VISIBLE_CONTRAST)
        count += ndimage.label(is_invented, _TOUCHING)[1]
    litres = anatomy.sum() * np.prod(spacing) / _MM3_PER_LITRE
    return float(count / litres)


def _spot_contrast(voxels: Array, spacing: Array) -> Array:
    """At each voxel, the mean over a box of about a test lesion's size, less the mean of the tissue around that."""
    inner = 2 * np.floor(LESION_DIAMETER_MM / 2 / spacing).astype(int) + 1
    outer = _SURROUNDINGS_PER_SPOT * inner
    is_plane = np.array(voxels.shape) == 1
    inner_share = np.prod((inner / outer)[~is_plane])
    values = np.asarray(voxels, np.float32)
    return np.asarray(
        (ndimage.uniform_filter(values, inner) - ndimage.uniform_filter(values, outer)) / (1 - inner_share)
    )


def real_contrast_kept(estimate: Array, truth: Array, lesions: Array, spacing: Array) -> float:
    """Measure the share of their contrast that the small lesions of a 3D mask keep. NaN if it has none.

    A lesion is small up to `SMALL_LESION_MM3`. Its contrast is its mean, less the mean of the two voxels around it that
    are in no lesion. The contrasts are summed before they are divided, since a faint lesion's own ratio is unsteady.
    """
    is_lesion = lesions != 0
    numbered, _ = ndimage.label(is_lesion, _TOUCHING)
    kept = 0.0
    true = 0.0
    for number, box in enumerate(ndimage.find_objects(numbered), 1):
        around = tuple(slice(max(0, part.start - _RING_VOXELS), part.stop + _RING_VOXELS) for part in box)
        inside = numbered[around] == number
        ring = ndimage.binary_dilation(inside, iterations=_RING_VOXELS) & ~is_lesion[around]
        if inside.sum() * np.prod(spacing) > SMALL_LESION_MM3 or not ring.any():
            continue
        weights = inside / inside.sum() - ring / ring.sum()
        contrast = np.sum(weights * truth[around])
        true += abs(contrast)
        kept += np.sign(contrast) * np.sum(weights * estimate[around])
    return float(kept / true) if true else np.nan
