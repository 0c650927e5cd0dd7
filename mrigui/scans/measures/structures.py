"""The structures of a label map: their sizes and places."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mrigui.scans.intensity import slabs
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import CUBIC_MM_PER_ML, Array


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
    voxel_size = voxel_millilitres(volume)
    present = np.flatnonzero(counts).tolist()
    values = sorted({*volume.labels, *present} - {0, PENDING})
    return [
        Structure(
            value=value,
            name=volume.labels.get(value, f"label {value}"),
            voxels=int(counts[value]),
            millilitres=float(counts[value] * voxel_size),
        )
        for value in values
    ]


def voxel_millilitres(volume: Volume) -> float:
    """The volume of one voxel. It is NaN where the file gives no voxel size."""
    return float(abs(np.linalg.det(volume.affine[:3, :3]))) / CUBIC_MM_PER_ML if volume.calibrated else np.nan


def indices_of(volume: Volume, values: Sequence[int]) -> Array:
    """The indices of the voxels that have any of these labels, of shape (n, 3)."""
    mask = np.zeros_like(volume.voxels, bool)
    for value in values:
        mask |= volume.voxels == value
    # Searching a flat array in its own order is many times faster than `np.argwhere`.
    order: Literal["F", "C"] = "F" if mask.flags.f_contiguous else "C"
    return np.stack(np.unravel_index(np.flatnonzero(mask.ravel(order)), mask.shape, order), axis=1)


def central_point(volume: Volume, indices: Array) -> Array:
    """The world position of the voxel nearest to the centre of these, since the centre itself need not be one."""
    from_centre = np.linalg.norm((indices - indices.mean(0)) * volume.spacing, axis=1)
    return volume.to_world(indices[from_centre.argmin()])


def point_in(volume: Volume, *values: int) -> Array | None:
    """Find a world position inside a structure of one or several labels, if it has any voxels."""
    indices = indices_of(volume, values)
    return central_point(volume, indices) if len(indices) else None
