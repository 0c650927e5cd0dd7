"""The structures of a label map: their sizes and places."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.intensity import slabs
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_CUBIC_MM_PER_ML = 1000


@dataclass(frozen=True)
class Structure:
    """One label of a label map, with its size."""

    value: int
    name: str
    voxels: int
    millilitres: float
    """NaN where the file gives no voxel size."""


def structures(volume: Volume) -> list[Structure]:
    """Measure every label that is named or present, in the order of their values."""
    counts = np.zeros(PENDING + 1, int)
    for _, slab in slabs(volume.voxels):
        counts += np.bincount(slab[slab != 0], minlength=len(counts))
    voxel_millilitres = abs(np.linalg.det(volume.affine[:3, :3])) / _CUBIC_MM_PER_ML if volume.calibrated else np.nan
    present = np.flatnonzero(counts).tolist()
    values = sorted({*volume.labels, *present} - {0, PENDING})
    return [
        Structure(
            value=value,
            name=volume.labels.get(value, f"label {value}"),
            voxels=int(counts[value]),
            millilitres=float(counts[value] * voxel_millilitres),
        )
        for value in values
    ]


def point_in(volume: Volume, value: int) -> Array | None:
    """Find a world position inside a structure, if it has any voxels.

    It is the voxel nearest to the structure's centre, since the centre itself need not be part of it.
    """
    indices = np.argwhere(volume.voxels == value)
    if not len(indices):
        return None
    from_centre = np.linalg.norm((indices - indices.mean(0)) * volume.spacing, axis=1)
    return volume.to_world(indices[from_centre.argmin()])
