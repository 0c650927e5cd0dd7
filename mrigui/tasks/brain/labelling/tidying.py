"""Removing specks and stray islands from a brain's labels."""

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.labels import without_small_components
from mrigui.scans.voxels import Array
from mrigui.tasks.brain.classes import BRAIN, CLASS_OF_NUMBER, Class

_TOUCHING = np.ones((3, 3, 3), bool)
_FACES = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
_LEAST_PIECE_MM3 = {
    Class.WHITE_MATTER: 20,
    Class.CORTEX: 100,
    Class.LATERAL_VENTRICLE: 40,
    Class.TEMPORAL_HORN: 8,
    Class.CEREBELLAR_WHITE_MATTER: 40,
    Class.FLUID: 4,
    Class.LESION: 8,
}
"""These come in several true pieces, above all in thick slices. Any other structure is of one piece."""
_LEAST_SHARE_OF_LARGEST = 0.2
_LEAST_SHARE_OF_BRAIN = 0.05


def tidy(numbers: Array, spacing: Array, is_sure_lesion: Array) -> None:
    """Give stray pieces and unsure lesions to their surroundings, and erase what lies apart from the brain."""
    head = nonzero_box(numbers, margin=1)
    inside = numbers[head]
    classes = CLASS_OF_NUMBER[inside]
    is_brain = np.isin(classes, BRAIN)
    is_stray = is_brain & ~without_small_components(is_brain, _LEAST_SHARE_OF_BRAIN)
    for number, box in enumerate(scipy.ndimage.find_objects(inside), 1):
        if box:
            is_stray[box] |= _stray_pieces(inside[box] == number, Class(CLASS_OF_NUMBER[number]), spacing)
    is_stray |= _unsure_pieces(classes == Class.LESION, is_sure_lesion[head])
    _fill_from_around(inside, is_stray, spacing)
    # This comes last, since a stray piece may have been an island's only bridge.
    inside[~without_small_components(inside > 0, _LEAST_SHARE_OF_BRAIN)] = 0


def _unsure_pieces(mask: Array, is_sure: Array) -> Array:
    """The connected pieces of a mask that hold no sure voxel."""
    in_sure_piece = scipy.ndimage.binary_propagation(mask & is_sure, _TOUCHING, mask)
    return np.asarray(mask & ~in_sure_piece)


def _stray_pieces(mask: Array, structure: Class, spacing: Array) -> Array:
    pieces, _ = scipy.ndimage.label(mask, _TOUCHING)
    sizes = np.bincount(pieces[mask]) * spacing.prod()
    least = _LEAST_PIECE_MM3.get(structure, _LEAST_SHARE_OF_LARGEST * sizes.max())
    return np.asarray(mask & (sizes < least)[pieces])


def _fill_from_around(numbers: Array, is_stray: Array, spacing: Array) -> None:
    """Give stray voxels, from the outside in, the number that most of their nearest settled neighbours have."""
    closeness = 1 / np.abs(_FACES * spacing).sum(1)
    waiting = np.argwhere(is_stray)
    while len(waiting):
        around = tuple(np.clip(waiting[:, None] + _FACES, 0, np.subtract(numbers.shape, 1)).T)
        votes = closeness[:, None] * ~is_stray[around]
        offered = numbers[around]
        support = ((offered[:, None] == offered) * votes).sum(1)
        has_vote = votes.any(0)
        if not has_vote.any():
            return
        settled = tuple(waiting[has_vote].T)
        numbers[settled] = offered[support.argmax(0), np.arange(len(waiting))][has_vote]
        is_stray[settled] = False
        waiting = waiting[~has_vote]
