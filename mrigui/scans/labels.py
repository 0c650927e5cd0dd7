"""Label maps: their colours, outlines and volumes, and how well two of them agree."""

import colorsys
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from mrigui.scans.intensity import nonzero_box, slabs
from mrigui.scans.volume import Array, Kind, Volume

MAX_LABEL = 65_534
PENDING = MAX_LABEL + 1
"""Marks the voxels of a label map that are still being computed."""
_LABEL_NAME = re.compile(r"(^|[_. +-])([ad]?seg|segmentation|labels?|mask|aparc|atlas)($|[_. +-])", re.I)
_FIRST_COLOURS = (
    (240, 98, 90),
    (86, 180, 233),
    (245, 200, 70),
    (90, 200, 130),
    (200, 130, 230),
    (255, 150, 60),
    (50, 90, 230),
    (255, 170, 200),
    (150, 100, 50),
    (200, 30, 140),
    (120, 240, 230),
    (130, 140, 30),
)
_GOLDEN_RATIO = 0.618034
_COLOURS = 254
PALETTE = np.array(
    [
        (0, 0, 0),
        *_FIRST_COLOURS,
        *(
            255 * np.array(colorsys.hsv_to_rgb(n * _GOLDEN_RATIO % 1, 0.6, 0.95))
            for n in range(_COLOURS - len(_FIRST_COLOURS))
        ),
    ],
    np.uint8,
)


def palette_indices(labels: Array) -> Array:
    values = np.nan_to_num(labels, posinf=0, neginf=0).astype(np.int32)
    return np.ascontiguousarray(np.where(values > 0, (values - 1) % _COLOURS + 1, 0), np.uint8)


def label_colour(value: int) -> tuple[int, int, int]:
    red, green, blue = PALETTE[palette_indices(np.array([value]))[0]].tolist()
    return red, green, blue


def outlines(labels: Array, scale: int = 1) -> Array:
    """The rim of each region of a 2D label map, on a grid `scale` times as fine so that it is thin."""
    fine = labels.repeat(scale, 0).repeat(scale, 1)
    around = np.pad(fine, 1)
    neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return np.asarray(fine * np.any([fine != other for other in neighbours], axis=0))


def as_label_map(volume: Volume) -> Volume | None:
    """With 16-bit voxels. None unless it is 3D, and each voxel a whole number from 0 to `MAX_LABEL`."""
    voxels = volume.voxels
    if voxels.ndim != 3 or not (voxels.min() >= -1e-3 and voxels.max() <= MAX_LABEL):
        return None
    whole = np.rint(voxels) if voxels.dtype.kind == "f" else voxels
    if whole is not voxels and np.abs(voxels - whole).max() > 1e-3:
        return None
    return replace(volume, voxels=whole.astype(np.uint16, copy=False), kind=Kind.LABELS)


def recognise_labels(volume: Volume, folder: str) -> Volume:
    """Few files say that they hold labels. A name that says so counts, if the voxels come in uniform patches."""
    named = _LABEL_NAME.search(volume.name) or folder.lower().startswith(("label", "mask"))
    if volume.kind is not Kind.IMAGE or volume.raw or not named or not (labels := as_label_map(volume)):
        return volume
    here, beside = labels.voxels[1:], labels.voxels[:-1]
    return labels if np.count_nonzero((here == beside) & (here > 0)) >= np.count_nonzero(here) / 2 else volume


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


def without_small_components(mask: Array, share: float) -> Array:
    """Drop the connected parts that are under `share` of the largest."""
    parts, count = scipy.ndimage.label(mask, np.ones((3, 3, 3)))
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask])
    return np.asarray(mask & (sizes >= share * sizes.max())[parts])


def dice(found: Array, truth: Array) -> float:
    """NaN where both are empty."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * int(np.count_nonzero(found & truth)) / int(total) if total else np.nan


def hausdorff95(found: Array, truth: Array, spacing: Sequence[float] | Array) -> float:
    """The larger of the two 95th percentiles of surface-to-surface distance, in mm. NaN where either is empty."""
    if not found.any() or not truth.any():
        return np.nan
    box = nonzero_box(found | truth)
    first, second = (
        np.argwhere(mask[box] & ~scipy.ndimage.binary_erosion(mask[box])) * spacing for mask in (found, truth)
    )
    return float(
        max(np.percentile(scipy.spatial.KDTree(a).query(b)[0], 95) for a, b in ((first, second), (second, first)))
    )
