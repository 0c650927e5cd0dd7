"""Label maps: their numbers, colours and outlines, and removing specks."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import scipy

from mrigui.scans import freesurfer
from mrigui.scans.freesurfer import Colour
from mrigui.scans.volume import Kind, Origin, Volume
from mrigui.scans.voxels import Array

MAX_LABEL = 65_534
PENDING = MAX_LABEL + 1
"""Marks the voxels of a label map that are still being computed."""
_ROUNDING = 1e-3
"""How far from a whole number a label may be, where it is stored as a float."""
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
_LEVELS_PER_BAND = 9
# A greyer or darker colour would not show on a scan.
_LEAST_CHROMA = 75
_LEAST_BRIGHTNESS = 140
_COLOUR_COUNT = 254


def _palette() -> Array:
    """Black, then the chosen colours, then each time the colour that is farthest from all before it."""
    levels = np.linspace(40, 255, _LEVELS_PER_BAND)
    candidates = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(-1, 3)
    candidates = candidates[(np.ptp(candidates, axis=1) >= _LEAST_CHROMA) & (candidates.max(1) >= _LEAST_BRIGHTNESS)]
    colours = list(np.array(_FIRST_COLOURS, float))
    distances = np.linalg.norm(candidates[:, None] - colours, axis=2).min(1)
    while len(colours) < _COLOUR_COUNT:
        colours.append(candidates[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(candidates - colours[-1], axis=1))
    return np.array([(0, 0, 0), *colours], np.uint8)


PALETTE = _palette()
"""The red, green and blue of the labels, in the rows that `palette_indices` gives."""


def _freesurfer_palette() -> Array:
    palette = PALETTE.copy()
    palette[list(freesurfer.COLOURS)] = list(freesurfer.COLOURS.values())
    return palette


FREESURFER_PALETTE = _freesurfer_palette()
"""`PALETTE`, with FreeSurfer's colours for its numbers."""


def palette_for(names: Mapping[int, str] | None) -> Array:
    """The palette of a label map with these names."""
    return FREESURFER_PALETTE if names and freesurfer.is_used_in(names) else PALETTE


def palette_indices(labels: Array) -> Array:
    """Each label's row in `PALETTE`. The background has row 0, and high labels use the colours again."""
    values = np.nan_to_num(labels, posinf=0, neginf=0).astype(np.int32)
    return np.ascontiguousarray(np.where(values > 0, (values - 1) % _COLOUR_COUNT + 1, 0), np.uint8)


def label_colour(value: int, names: Mapping[int, str] | None = None) -> tuple[int, int, int]:
    """A label's red, green and blue, each from 0 to 255, in a label map with these names."""
    row = palette_indices(np.array([value]))[0]
    red, green, blue = palette_for(names)[row].tolist()
    return red, green, blue


def label_colours(volume: Volume, values: Iterable[int]) -> dict[int, Colour]:
    """The colours of these values in a label map: those that its file gave, or else the usual ones."""
    return {value: volume.colours.get(value) or label_colour(value, volume.labels) for value in values}


def outlines(labels: Array, scale: int = 1) -> Array:
    """The rim of each region of a 2D label map, on a grid `scale` times as fine so that it is thin."""
    fine = labels.repeat(scale, 0).repeat(scale, 1)
    padded = np.pad(fine, 1)
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    on_rim = np.any([fine != neighbour for neighbour in neighbours], axis=0)
    return np.asarray(fine * on_rim)


def as_label_map(volume: Volume) -> Volume | None:
    """The volume as a label map with 16-bit voxels.

    It is None unless the volume is 3D, and each voxel is a whole number from 0 to `MAX_LABEL`, as nearly as its file
    could store one.
    """
    voxels = volume.voxels
    if voxels.ndim != 3 or not (voxels.min() > -0.5 and voxels.max() < MAX_LABEL + 0.5):
        return None
    if voxels.dtype.kind == "f":
        rounded = np.rint(voxels)
        if np.abs(voxels - rounded).max() > _ROUNDING + _storage_step(volume) / 2:
            return None
        voxels = rounded
    return replace(volume, voxels=voxels.astype(np.uint16, copy=False), kind=Kind.LABELS)


def _storage_step(volume: Volume) -> float:
    """How far apart the values lie that the volume's file could hold, if it kept them as scaled integers.

    Programs stretch floats over the range of an integer type, so that label 17 comes back as 16.986. The header's
    slope gives the step. With no such header, the file is taken to have had 16 bits, or 8 if the values fit those.
    A step of 1 or more has mixed labels up for good, and does not count.
    """
    highest = float(volume.voxels.max())
    steps = [highest / np.iinfo(np.int16).max]
    if volume.header is None and _are_multiples(volume.voxels, highest / np.iinfo(np.uint8).max):
        steps.append(highest / np.iinfo(np.uint8).max)
    if volume.header is not None and volume.origin is Origin.MEASURED:
        steps.append(abs(float(volume.header["scl_slope"])))
    return max((step for step in steps if step < 1), default=0)


def _are_multiples(values: Array, step: float) -> bool:
    if step <= 0:
        return False
    multiples = values / step
    return bool(np.abs(multiples - np.rint(multiples)).max() < _ROUNDING)


def without_small_components(mask: Array, share: float) -> Array:
    """The mask without the connected parts that are under `share` of the largest in size."""
    parts, count = scipy.ndimage.label(mask, np.ones((3, 3, 3)))
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask])
    is_large = sizes >= share * sizes.max()
    return np.asarray(mask & is_large[parts])
