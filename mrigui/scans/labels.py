"""Label maps: their colours, outlines and volumes, and how well two of them agree."""

import colorsys
import re
from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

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


def without_small_components(mask: Array, share: float) -> Array:
    """Drop the connected parts that are under `share` of the largest."""
    parts, count = scipy.ndimage.label(mask, np.ones((3, 3, 3)))
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask])
    return np.asarray(mask & (sizes >= share * sizes.max())[parts])
