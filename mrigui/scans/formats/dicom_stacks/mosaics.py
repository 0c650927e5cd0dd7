"""Mosaics, which hold all the slices of a frame side by side, and whose number of slices is in a private field."""

import numpy as np
from pydicom import Dataset

from mrigui.errors import UserError
from mrigui.scans.formats.dicom_stacks.files import read_dataset
from mrigui.scans.formats.dicom_stacks.pixels import stored_pixels
from mrigui.scans.formats.dicom_stacks.slices import SIEMENS_MOSAIC_COUNT, UIH_MOSAIC_COUNT, StoredSlice
from mrigui.scans.voxels import Array

_SIEMENS_IMAGE_HEADER = 0x00291010
_SMALLEST_TILE = 16
_ALIKE = 0.5
"""The least correlation between the tiles of a mosaic that shows them to be neighbouring slices."""


def counted_tiles(mosaic: StoredSlice, label: str) -> int:
    """Count the slices in a mosaic from its pixels, if its header has lost their number. Otherwise return 0.

    dcm2niix would go by the acquisition matrix, which cuts an interpolated image into pieces. Of all the ways to
    divide the picture, the right one makes each tile most like the next.
    """
    if _states_its_count(read_dataset(mosaic.path, with_pixels=False)):
        return 0
    [pixels] = stored_pixels([mosaic], label)
    divisions = [
        _tiles(pixels, across)
        for across in range(2, min(mosaic.size) // _SMALLEST_TILE + 1)
        if not any(length % across for length in mosaic.size)
    ]
    best = max(divisions, key=_likeness, default=None)
    if best is None or _likeness(best) < _ALIKE:
        raise UserError(
            f"{label} is a mosaic that could not be unpacked, since its private fields were removed: "
            "export it again with those fields."
        )
    return len(best)


def _states_its_count(header: Dataset) -> bool:
    if any(tag in header and not header[tag].is_empty for tag in (SIEMENS_MOSAIC_COUNT, UIH_MOSAIC_COUNT)):
        return True
    packed = header[_SIEMENS_IMAGE_HEADER].value if _SIEMENS_IMAGE_HEADER in header else None
    return isinstance(packed, bytes) and b"NumberOfImagesInMosaic" in packed


def _tiles(pixels: Array, across: int) -> Array:
    """The picture as (tile, pixel), with `across` tiles in a row, and without the blank ones that fill it up."""
    rows = pixels.shape[0] // across
    tiles = pixels.reshape(across, rows, across, -1).swapaxes(1, 2).reshape(across**2, -1)
    fewest = (across - 1) ** 2 + 1  # any fewer would have been packed in a smaller square
    count = np.max(np.flatnonzero(np.ptp(tiles, axis=1)) + 1, initial=fewest)
    return tiles[:count]


def _likeness(tiles: Array) -> float:
    """The mean correlation of each tile with the next."""
    centred = tiles - tiles.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    scaled = centred / np.where(lengths, lengths, 1)
    return float(np.sum(scaled[1:] * scaled[:-1], axis=1).mean())
