"""Telling which structures go on past the edge of what was looked at."""

import numpy as np

from mrigui.scans.intensity import nonzero_box
from mrigui.scans.voxels import Array, Region

_LEAST_CONTACT = 0.1
"""A structure that only grazes an edge is whole. It is cut if it meets it in this share of its volume^(2/3)."""
_FLAT_FACE = 0.15
"""Tissue that ends of itself is round, and fills less than this share of a face of the box around it."""


def cut_off_values(labels: Array, scan: Array, box: Region, spacing: Array) -> list[int]:
    """The labels that are cut by a face of `box`, the part of `scan` that was looked at. Both arrays are whole."""
    if not labels[box].any():
        return []
    contact: dict[int, float] = {}
    for axis, face in _cutting_faces(scan, box):
        values, counts = np.unique(labels[face], return_counts=True)
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            contact[value] = contact.get(value, 0) + count * spacing.prod() / spacing[axis]
    contact.pop(0, None)
    labelled = labels[nonzero_box(labels)] if contact else labels
    cut = []
    for value, area in sorted(contact.items()):
        volume = np.count_nonzero(labelled == value) * spacing.prod()
        if area >= _LEAST_CONTACT * volume ** (2 / 3):
            cut.append(value)
    return cut


def _cutting_faces(scan: Array, box: Region) -> list[tuple[int, Region]]:
    """The faces of a box that lie at the scan's edge or go through tissue, each with the axis across it."""
    faces = []
    for axis, part in enumerate(box):
        for index in (part.start, part.stop - 1):
            face = (*box[:axis], slice(index, index + 1), *box[axis + 1 :])
            is_at_edge = index in (0, scan.shape[axis] - 1)
            if is_at_edge or np.mean(scan[face] != 0) > _FLAT_FACE:
                faces.append((axis, face))
    return faces
