"""Previews of a segmentation: contours on the slice that shows most of it."""

from collections.abc import Mapping

import numpy as np

from mrigui.engine.events import Picture, PictureRow
from mrigui.scans.intensity import display_range
from mrigui.scans.labels import outlines, palette_for, palette_indices
from mrigui.scans.voxels import Array

_SIDE = 256
"""A small slice is enlarged to about this many pixels, so that its contours are thin."""
_THICK_RATIO = 1.3

# The colours of errors, as labels in the palette.
_EXTRA = 1  # red
_MISSED = 2  # blue
_CONFUSED = 3  # yellow


def telling_slice(labels: Array, spacing: Array) -> tuple[slice | int, ...]:
    """Find the slice of an RAS array that holds the most labelled voxels, as an index that also turns it for viewing.

    Slices run across the axis whose voxels are thickest, or else across the shortest axis.
    """
    has_thick_slices = spacing.max() > _THICK_RATIO * spacing.min()
    last_shortest_axis = 2 - int(np.argmin(labels.shape[::-1]))
    across = int(spacing.argmax()) if has_thick_slices else last_shortest_axis
    in_plane = tuple(axis for axis in range(3) if axis != across)
    areas = np.count_nonzero(labels, axis=in_plane)
    index = int(areas.argmax()) if areas.any() else len(areas) // 2
    backwards = slice(None, None, -1)
    return tuple(index if axis == across else backwards for axis in range(3))


def outlined(image: Array, labels: Array, filled: bool = False, names: Mapping[int, str] | None = None) -> Picture:
    """Draw one slice in grey, with its labels in colour: as contours, or `filled`. Their `names` choose the palette."""
    scale = max(1, _SIDE // max(image.shape))
    image = np.nan_to_num(image.T.astype(np.float32))
    low, high = display_range(image)
    grey = _enlarged(np.clip(255 * (image - low) / (high - low), 0, 255), scale)
    colours = palette_indices(labels.T)
    marks = _enlarged(colours, scale) if filled else outlines(colours, scale)
    pixels = np.where(marks[..., None], palette_for(names)[marks], grey[..., None])
    return Picture(pixels.astype(np.uint8), 0, 255)


def comparison(
    image: Array, predicted: Array, truth: Array, spacing: Array, names: Mapping[int, str] | None = None
) -> PictureRow:
    """Draw the input, the output, the target and the errors, all on one slice."""
    shown = telling_slice(truth, spacing)
    image = image[shown]
    predicted = predicted[shown]
    truth = truth[shown]
    errors = np.select([predicted == truth, predicted == 0, truth == 0], [0, _MISSED, _EXTRA], _CONFUSED)
    return {
        "Input": outlined(image, np.zeros_like(truth)),
        "Output": outlined(image, predicted, names=names),
        "Target": outlined(image, truth, names=names),
        "Error (blue missed, red extra)": outlined(image, errors, filled=True),
    }


def _enlarged(pixels: Array, scale: int) -> Array:
    return pixels.repeat(scale, 0).repeat(scale, 1)
