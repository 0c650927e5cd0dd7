"""What a restoration does to small spots: those that it invents, and the real lesions that it fades."""

from itertools import product

import numpy as np
from scipy import ndimage

from mrigui.scans.measures.quality import ANATOMY, LESION_CONTRAST, LESION_DIAMETER_MM
from mrigui.scans.voxels import Array

VISIBLE_CONTRAST = LESION_CONTRAST / 3
"""From this share of the peak on, a spot counts as one that a reader may notice."""
SMALL_LESION_MM3 = 100.0
_RING_VOXELS = 2
_MM3_PER_LITRE = 1e6
_TOUCHING = np.ones((3, 3, 3), bool)


def invented_spots(estimate: Array, truth: Array, spacing: Array, peak: float) -> float:
    """Count the visible 3 mm spots that a 3D estimate has and the truth lacks, for each litre of anatomy.

    A spot counts where the error stands out by `VISIBLE_CONTRAST` on every side, and the estimate does from the mean
    around it. So neither a blurred edge counts, nor a true spot that was kept, or erased from even tissue. NaN without
    anatomy.
    """
    anatomy = truth > ANATOMY * peak
    if not anatomy.any():
        return np.nan
    widths = 2 * np.floor(LESION_DIAMETER_MM / 2 / spacing).astype(int) + 1
    shown = _above_surroundings(estimate / peak, widths)
    error = ndimage.uniform_filter((estimate - truth) / peak, widths, np.float32)
    count = 0
    for sign in (1, -1):
        contrast = np.minimum(sign * shown, _above_every_side(sign * error, widths))
        count += ndimage.label(anatomy & (contrast > VISIBLE_CONTRAST), _TOUCHING)[1]
    litres = anatomy.sum() * np.prod(spacing) / _MM3_PER_LITRE
    return float(count / litres)


def _above_surroundings(voxels: Array, widths: Array) -> Array:
    """By how much the mean of each box of these widths exceeds the mean of all the boxes that touch it."""
    boxes_along = np.where(np.array(voxels.shape) > widths, 3, 1)
    boxes = boxes_along.prod()
    inner = ndimage.uniform_filter(voxels, widths, np.float32)
    with_surroundings = ndimage.uniform_filter(voxels, boxes_along * widths, np.float32)
    return np.asarray((inner - with_surroundings) * boxes / max(boxes - 1, 1))


def _above_every_side(means: Array, widths: Array) -> Array:
    """By how much the mean of each box of these widths exceeds those of all the boxes that touch it."""
    shape = np.array(means.shape)
    reach = widths * (shape > widths)
    padded = np.pad(means, np.stack([reach, reach], 1), "edge")
    highest = np.full_like(means, -np.inf)
    for shift in set(product(*[(-step, 0, step) for step in reach.tolist()])) - {(0, 0, 0)}:
        start = reach + shift
        np.maximum(highest, padded[tuple(map(slice, start, start + shape))], out=highest)
    return np.asarray(means - highest)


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
