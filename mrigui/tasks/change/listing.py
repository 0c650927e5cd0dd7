"""Outlining the changes that stand out, and telling new lesions from those that grew or shrank."""

from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans import freesurfer
from mrigui.scans.measures.lesions import Place, lesions_in
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region, widened
from mrigui.tasks.change.difference import Difference

NEW = 1
GROWN = 2
SHRUNK = 3
NAMES = {NEW: "New", GROWN: "Grown", SHRUNK: "Shrunk or gone"}
_TOUCHING = np.ones((3, 3, 3), bool)
_THICK_MM = 2.5
"""The next slice is no neighbour if slices are as thick as this."""
_LEAST_NOISES = 4.0
_OUTLINE_SHARE = 0.5
"""A change is followed as far as it reaches this share of the threshold."""
_EDGE_SHARE = 0.4
"""Its outline lies at this share of its nearby peak, or the blur around a bright lesion would count as its volume."""
_PEAK_REACH_MM = 3.0
_OLD_LESION_SHARE = 0.5
"""A lesion was there before if the earlier scan, in or beside it, is this far from normal to the later one's peak."""


def changed_lesions(difference: Difference, grid: Volume, threshold: float, smallest_mm: float) -> Array:
    """Label the changes that reach `threshold` somewhere, and are as large as a ball of this diameter."""
    threshold = max(threshold, _LEAST_NOISES * difference.noise)
    least_voxels = np.pi / 6 * smallest_mm**3 / grid.spacing.prod()
    brightest_normal = max(difference.lesion_level, np.percentile(difference.earlier[difference.cortex], 95))
    labels = np.zeros(grid.shape, np.uint16)
    for sign in (1, -1):
        size = sign * difference.change
        pieces, _ = scipy.ndimage.label(size > _OUTLINE_SHARE * threshold, _TOUCHING)
        boxes = scipy.ndimage.find_objects(pieces)
        for number in np.unique(pieces[size > threshold]):
            box = widened(boxes[number - 1], grid.shape)
            piece = pieces[box] == number
            value = SHRUNK if sign < 0 else _new_or_grown(difference, box, piece, grid, brightest_normal)
            plain = sign * (difference.later[box] - difference.earlier[box])
            peaks = scipy.ndimage.maximum_filter(
                plain * piece, 2 * np.ceil(_PEAK_REACH_MM / grid.spacing).astype(int) + 1
            )
            parts, _ = scipy.ndimage.label(piece & (plain > _EDGE_SHARE * peaks), _TOUCHING)
            is_large = np.bincount(parts.ravel()) >= least_voxels
            labels[box][(parts > 0) & is_large[parts]] = value
    return labels


def _new_or_grown(difference: Difference, box: Region, piece: Array, grid: Volume, brightest_normal: float) -> int:
    # The cortex and deep nuclei are as bright as a faint lesion, so beside the piece only white matter counts.
    reach = np.where(grid.spacing < _THICK_MM, 3, 1)
    around = piece | (scipy.ndimage.maximum_filter(piece, reach) & difference.white_matter[box])
    peak = difference.later[box][piece].max()
    level = max(brightest_normal, 1 + _OLD_LESION_SHARE * (peak - 1))
    return GROWN if difference.earlier[box][around].max() > level else NEW


def places_of(changes: Array, brain: Volume) -> list[tuple[Place, float, float, float]]:
    """Where each change lies in a labelled brain on its grid, with a position inside it."""
    places = []
    for value in NAMES:
        with_lesions = replace(brain, voxels=np.where(changes == value, freesurfer.LESIONS, brain.voxels))
        for lesion in lesions_in(with_lesions):
            assert lesion.place is not None
            right, anterior, superior = lesion.position.round(3).tolist()
            places.append((lesion.place, right, anterior, superior))
    return places
