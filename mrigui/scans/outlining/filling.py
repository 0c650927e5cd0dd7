"""Filling the slices between outlines that were drawn on some slices only."""

from itertools import pairwise

import numpy as np
import scipy

from mrigui.scans.voxels import Array

_TOUCHING = np.ones((3, 3, 3), bool)
_LEAST_DRAWN_VOXELS = 2
"""A single voxel is flat along every axis, and is more likely a stray than an outline."""


def between_slices(mask: Array, spacing: Array) -> Array:
    """The indices (voxel, 3) that join the drawn slices of a mask. There are none if no slice stands alone.

    A drawn slice is a part that is one slice thick. It is joined to what lies over it in the next slice that holds
    anything there, so separate lesions stay separate. The shapes are blended by their signed distances (Raya and
    Udupa 1990).
    """
    boxes = scipy.ndimage.find_objects(mask.view(np.uint8))
    if not boxes:
        return np.zeros((0, 3), int)
    [box] = boxes
    part_numbers, _ = scipy.ndimage.label(mask[box], _TOUCHING)
    drawn_by_axis = [_is_drawn(part_numbers, axis) for axis in range(3)]
    axis = int(np.argmax([is_drawn.sum() for is_drawn in drawn_by_axis]))
    slices = np.moveaxis(mask[box], axis, 0)
    is_drawn = np.moveaxis(drawn_by_axis[axis], axis, 0)

    filled = np.zeros_like(slices)
    columns, count = scipy.ndimage.label(slices.any(0), _TOUCHING[0])
    for number in range(1, count + 1):
        is_own = columns == number
        filled |= _filled(slices & is_own, is_drawn & is_own, np.delete(spacing, axis))
    return np.asarray(np.argwhere(np.moveaxis(filled, 0, axis)) + [side.start for side in box])


def _is_drawn(part_numbers: Array, axis: int) -> Array:
    """Which voxels belong to a part that is one slice thick along an axis."""
    is_flat = [box[axis].stop - box[axis].start == 1 for box in scipy.ndimage.find_objects(part_numbers)]
    is_large = np.bincount(part_numbers.ravel()) >= _LEAST_DRAWN_VOXELS
    return np.asarray((np.array([False, *is_flat]) & is_large)[part_numbers])


def _filled(slices: Array, is_drawn: Array, spacing: Array) -> Array:
    """The voxels in the gaps of one column of slices, where at least one side of the gap was drawn."""
    filled = np.zeros_like(slices)
    for low, high in pairwise(np.flatnonzero(slices.any((1, 2))).tolist()):
        if high - low > 1 and is_drawn[[low, high]].any():
            filled[low + 1 : high] = _blends(slices[low], slices[high], high - low, spacing)
    return filled


def _blends(first: Array, last: Array, steps: int, spacing: Array) -> Array:
    """The shapes at each step between two. They move along the line between the two centres as they change."""
    drift = np.argwhere(last).mean(0) - np.argwhere(first).mean(0)
    first_depths = _depths(first, spacing)
    last_depths = _depths(last, spacing)
    blends = []
    for step in range(1, steps):
        share = step / steps
        from_first = _shifted(first_depths, share * drift)
        from_last = _shifted(last_depths, (share - 1) * drift)
        blends.append((1 - share) * from_first + share * from_last > 0)
    return np.array(blends)[:, 1:-1, 1:-1]


def _depths(shape: Array, spacing: Array) -> Array:
    """Each pixel's distance from a shape's edge, which is positive inside. One empty pixel is added all round."""
    padded = np.pad(shape, 1)
    inside = scipy.ndimage.distance_transform_edt(padded, spacing)
    outside = scipy.ndimage.distance_transform_edt(~padded, spacing)
    return np.asarray(inside - outside)


def _shifted(depths: Array, pixels: Array) -> Array:
    return np.asarray(scipy.ndimage.shift(depths, pixels, order=1, mode="nearest"))
