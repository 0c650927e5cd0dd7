"""What a restoration does to small spots: those that it invents, and the real lesions that it fades."""

from itertools import product

import numpy as np
import scipy

from mrigui.scans.measures.quality import ANATOMY, LESION_CONTRAST, LESION_DIAMETER_MM
from mrigui.scans.voxels import Array

VISIBLE_CONTRAST = LESION_CONTRAST / 3
"""From this share of the peak on, a spot counts as one that a reader may notice."""
SMALL_LESION_MM3 = 100.0
_MOST_SIDES = 0.75
"""With all sides, three planted spots in four are missed. With half of them, many erased ones are counted."""
_RING_VOXELS = 2
_MM3_PER_LITRE = 1e6
_TOUCHING = np.ones((3, 3, 3), bool)


def invented_spots(estimate: Array, truth: Array, spacing: Array, peak: float) -> float:
    """Count the visible 3 mm spots that a 3D estimate has and the truth lacks, for each litre of anatomy.

    A spot counts where the error stands out by `VISIBLE_CONTRAST` on every side, and the estimate does on most sides.
    So neither a blurred edge counts, nor a true spot that was kept or erased. NaN without anatomy.
    """
    anatomy = truth > ANATOMY * peak
    if not anatomy.any():
        return np.nan
    widths = 2 * np.floor(LESION_DIAMETER_MM / 2 / spacing).astype(int) + 1
    shown = scipy.ndimage.uniform_filter(estimate / peak, widths, np.float32)
    error = scipy.ndimage.uniform_filter((estimate - truth) / peak, widths, np.float32)
    count = 0
    for sign in (1, -1):
        is_false = _share_exceeded(sign * error, widths) == 1
        is_seen = _share_exceeded(sign * shown, widths) >= _MOST_SIDES
        count += scipy.ndimage.label(anatomy & is_false & is_seen, _TOUCHING)[1]
    litres = anatomy.sum() * np.prod(spacing) / _MM3_PER_LITRE
    return float(count / litres)


def _share_exceeded(means: Array, widths: Array) -> Array:
    """For each box of these widths, the share of the boxes that touch it whose means are visibly below its own."""
    shape = np.array(means.shape)
    reach = widths * (shape > widths)
    padded = np.pad(means, np.stack([reach, reach], 1), "edge") + VISIBLE_CONTRAST
    shifts = set(product(*[(-step, 0, step) for step in reach.tolist()])) - {(0, 0, 0)}
    exceeded = np.zeros(means.shape, np.uint8)
    for shift in shifts:
        start = reach + shift
        exceeded += means > padded[tuple(map(slice, start, start + shape))]
    return np.asarray(exceeded / np.float32(max(len(shifts), 1)))


def real_contrast_kept(estimate: Array, truth: Array, lesions: Array, spacing: Array) -> float:
    """Measure the share of their contrast that the small lesions of a 3D mask keep. NaN if it has none.

    A lesion is small up to `SMALL_LESION_MM3`. Its contrast is its mean, less the mean of the two voxels around it that
    are in no lesion. The contrasts are summed before they are divided, since a faint lesion's own ratio is unsteady.
    """
    is_lesion = lesions != 0
    numbered, _ = scipy.ndimage.label(is_lesion, _TOUCHING)
    kept = 0.0
    true = 0.0
    for number, box in enumerate(scipy.ndimage.find_objects(numbered), 1):
        around = tuple(slice(max(0, part.start - _RING_VOXELS), part.stop + _RING_VOXELS) for part in box)
        inside = numbered[around] == number
        ring = scipy.ndimage.binary_dilation(inside, iterations=_RING_VOXELS) & ~is_lesion[around]
        if inside.sum() * np.prod(spacing) > SMALL_LESION_MM3 or not ring.any():
            continue
        weights = inside / inside.sum() - ring / ring.sum()
        contrast = np.sum(weights * truth[around])
        true += abs(contrast)
        kept += np.sign(contrast) * np.sum(weights * estimate[around])
    return float(kept / true) if true else np.nan
