"""The structures of a label map: their sizes and places."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.intensity import slabs
from mrigui.scans.labels import (
    PENDING,
)
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array


@dataclass(frozen=True)
class Structure:
    value: int
    name: str
    voxels: int
    millilitres: float
    """NaN where the file gives no voxel size."""


def structures(volume: Volume) -> list[Structure]:
    """Every label that is named or present."""
    counts = np.zeros(PENDING + 1, int)
    for _, slab in slabs(volume.voxels):
        counts += np.bincount(slab[slab != 0], minlength=len(counts))
    size = abs(np.linalg.det(volume.affine[:3, :3])) / 1000 if volume.calibrated else np.nan
    values = sorted({*volume.labels, *np.flatnonzero(counts).tolist()} - {0, PENDING})
    return [Structure(v, volume.labels.get(v, f"label {v}"), int(counts[v]), float(counts[v] * size)) for v in values]


def point_in(volume: Volume, value: int) -> Array | None:
    """A world position inside a structure: near its centre, which need not be part of it."""
    indices = np.argwhere(volume.voxels == value)
    if not len(indices):
        return None
    return volume.to_world(indices[np.linalg.norm((indices - indices.mean(0)) * volume.spacing, axis=1).argmin()])
