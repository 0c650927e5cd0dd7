"""The separate lesions of a label map in FreeSurfer's numbers, and where each one lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import scipy

from mrigui.scans import freesurfer
from mrigui.scans.measures.sides import Side, side_by_amounts, side_of_points
from mrigui.scans.measures.structures import central_point, indices_of
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_CONTACT_MM = 2.0
"""A lesion touches what lies this near. Outlines often leave a voxel of white matter between the two."""
_ROUNDING = 0.05
_NUMBERS = max(freesurfer.NAMES) + 1


class Place(StrEnum):
    """Where a white-matter lesion lies."""

    VENTRICLES = "by the ventricles"
    CORTEX = "by the cortex"
    DEEP = "deep"
    BELOW_TENTORIUM = "below the tentorium"


@dataclass(frozen=True, eq=False)
class Lesion:
    """Lesion voxels that are joined by a face, an edge or a corner."""

    voxels: int
    place: Place | None
    side: Side | None
    position: Array
    """Of a voxel in its middle, in RAS millimetres."""
    cut_off: bool
    """Whether it reaches the edge of the scan."""


def lesions_in(volume: Volume, midplane: Sequence[float] | None = None) -> list[Lesion]:
    """Find the lesions, the largest first. The midplane gives the side where no neighbour has one."""
    indices = indices_of(volume, [freesurfer.LESIONS])
    if not len(indices):
        return []
    owners = _lesion_of_each(indices)
    contacts = _contacts(volume, indices, owners)
    lesions = []
    for own, touched in zip(_grouped(indices, owners), contacts, strict=True):
        side = side_by_amounts(touched[freesurfer.LEFT].sum(), touched[freesurfer.RIGHT].sum())
        lesions.append(_lesion(volume, own, _place_by(touched), side or side_of_points(volume.to_world(own), midplane)))
    return _largest_first(lesions)


def pieces_of(
    volume: Volume, value: int, midplane: Sequence[float] | None, places: Sequence[tuple[Place, float, float, float]]
) -> list[Lesion]:
    """Find the separate pieces of any label, the largest first. A piece has the place of a position that lies in it."""
    indices = indices_of(volume, [value])
    if not len(indices):
        return []
    place_at = {tuple(np.rint(volume.to_index(np.array(position))).tolist()): place for place, *position in places}
    lesions = []
    for own in _grouped(indices, _lesion_of_each(indices)):
        place = next(filter(None, map(place_at.get, map(tuple, own.tolist()))), None)
        lesions.append(_lesion(volume, own, place, side_of_points(volume.to_world(own), midplane)))
    return _largest_first(lesions)


def _grouped(indices: Array, owners: Array) -> list[Array]:
    """The indices of each lesion's voxels."""
    ends = np.cumsum(np.bincount(owners))
    return np.split(indices[np.argsort(owners, kind="stable")], ends[:-1])


def _lesion(volume: Volume, indices: Array, place: Place | None, side: Side | None) -> Lesion:
    cut_off = bool(indices.min() == 0 or (indices + 1 == volume.shape).any())
    return Lesion(len(indices), place, side, central_point(volume, indices), cut_off)


def _largest_first(lesions: Sequence[Lesion]) -> list[Lesion]:
    # Then by position, so that their numbers do not depend on the order of the file's axes.
    return sorted(lesions, key=lambda lesion: (-lesion.voxels, *lesion.position.round(3)))


def _lesion_of_each(indices: Array) -> Array:
    """For each voxel, the number of its lesion, from 0."""
    in_box = indices - indices.min(0)
    mask = np.zeros(in_box.max(0) + 1, bool)
    mask[tuple(in_box.T)] = True
    numbers, _ = scipy.ndimage.label(mask, np.ones((3, 3, 3)))
    return np.asarray(numbers[tuple(in_box.T)] - 1, int)


def _contacts(volume: Volume, indices: Array, owners: Array) -> Array:
    """Count how often each lesion touches each of FreeSurfer's numbers, as (lesions, numbers).

    The next pixel in a slice always counts. The next slice does not if slices are thick, since it may be far away.
    """
    reach_mm = max(_CONTACT_MM, float(np.median(volume.spacing)))
    counts = np.zeros((owners.max() + 1) * _NUMBERS, int)
    for axis, spacing in enumerate(volume.spacing):
        reach = int(reach_mm / spacing + _ROUNDING)
        for step in (*range(-reach, 0), *range(1, reach + 1)):
            neighbours = indices.copy()
            neighbours[:, axis] = np.clip(indices[:, axis] + step, 0, volume.shape[axis] - 1)
            values = volume.voxels[tuple(neighbours.T)]
            known = values < _NUMBERS
            counts += np.bincount(owners[known] * _NUMBERS + values[known], minlength=len(counts))
    return counts.reshape(-1, _NUMBERS)


def _place_by(touched: Array) -> Place:
    """A lesion's place, from how often it touches each number."""
    if touched[freesurfer.BELOW_TENTORIUM].sum() > touched[freesurfer.ABOVE_TENTORIUM].sum():
        return Place.BELOW_TENTORIUM
    if touched[freesurfer.UPPER_VENTRICLES].any():
        return Place.VENTRICLES
    return Place.CORTEX if touched[freesurfer.CORTEX].any() else Place.DEEP
