"""Previews of a segmentation: contours on the slice that shows most of it."""

import numpy as np

from mrigui.engine.events import Picture, PictureRow
from mrigui.scans.intensity import display_range
from mrigui.scans.labels import PALETTE, outlines, palette_indices
from mrigui.scans.voxels import Array

_SIDE = 256
_MISSED, _EXTRA, _CONFUSED = 2, 1, 3  # blue, red and yellow in the palette


def telling_slice(labels: Array, spacing: Array) -> tuple[slice | int, ...]:
    """An index into an RAS array, across its thickest or else its shortest axis."""
    across = int(spacing.argmax()) if spacing.max() > 1.3 * spacing.min() else 2 - int(np.argmin(labels.shape[::-1]))
    areas = np.count_nonzero(labels, axis=tuple(axis for axis in range(3) if axis != across))
    index = int(areas.argmax()) if areas.any() else len(areas) // 2
    return tuple(index if axis == across else slice(None, None, -1) for axis in range(3))


def outlined(image: Array, labels: Array, filled: bool = False) -> Picture:
    image, scale = np.nan_to_num(image.T.astype(np.float32)), max(1, _SIDE // max(image.shape))
    low, high = display_range(image)
    grey = np.clip(255 * (image - low) / (high - low), 0, 255).repeat(scale, 0).repeat(scale, 1)
    marks = palette_indices(labels.T)
    marks = marks.repeat(scale, 0).repeat(scale, 1) if filled else outlines(marks, scale)
    return Picture(np.where(marks[..., None], PALETTE[marks], grey[..., None]).astype(np.uint8), 0, 255)


def comparison(image: Array, found: Array, truth: Array, spacing: Array) -> PictureRow:
    where = telling_slice(truth, spacing)
    image, found, truth = image[where], found[where], truth[where]
    errors = np.select([found == truth, found == 0, truth == 0], [0, _MISSED, _EXTRA], _CONFUSED)
    return {
        "Input": outlined(image, 0 * truth),
        "Output": outlined(image, found),
        "Target": outlined(image, truth),
        "Error (blue missed, red extra)": outlined(image, errors, filled=True),
    }
