"""From values to colours. Index 0 of every table is for voxels with no value."""

from functools import cache, lru_cache

import numpy as np
import pyqtgraph as pg

from mrigui.scans import freesurfer
from mrigui.scans.labels import FREESURFER_PALETTE, PALETTE, PENDING, outlines, palette_indices
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.display import SIGNED_COLOURS

_NAMED = {"viridis": "viridis", "inferno": "inferno", "turbo": "turbo", "blue-red": "CET-D1"}
COLOUR_MAPS = ("grey", "inverted", *_NAMED, SIGNED_COLOURS)
_SIGNED_STOPS = {
    -1.0: (130, 255, 255, 255),
    -0.6: (30, 130, 255, 235),
    -0.25: (20, 70, 230, 0),
    0.25: (230, 40, 20, 0),
    0.6: (255, 90, 20, 235),
    1.0: (255, 240, 90, 255),
}
_PALETTES = {"labels": PALETTE, "FreeSurfer": FREESURFER_PALETTE}
_VEIL = (4, 22, 36, 150)
_PENDING_INDEX = 255
_OUTLINE_PIXELS = 512
_FINEST_OUTLINE = 8


@cache
def colour_table(name: str, veiled: bool = False) -> Array:
    """A colour map as 256 rows of RGBA.

    With `veiled`, index 0 dims what lies under it, which shows the tiles of a result that are still to come.
    """
    table = np.full((256, 4), 255, np.uint8)
    if name in _NAMED:
        table[1:, :3] = pg.colormap.get(_NAMED[name]).getLookupTable(nPts=255, alpha=False)
    elif name == SIGNED_COLOURS:
        for band, values in enumerate(zip(*_SIGNED_STOPS.values(), strict=True)):
            table[1:, band] = np.interp(np.linspace(-1, 1, 255), list(_SIGNED_STOPS), values).round()
    elif name in _PALETTES:
        table[: len(PALETTE), :3] = _PALETTES[name]
        table[_PENDING_INDEX] = _VEIL
    else:
        greys = np.linspace(255, 0, 255) if name == "inverted" else np.linspace(0, 255, 255)
        table[1:, :3] = greys.round()[:, None]
    table[0] = _VEIL if veiled else 0
    return table


def coloured(indices: Array, name: str, veiled: bool = False) -> Array:
    """Look indices up in a colour map."""
    return _looked_up(indices, colour_table(name, veiled))


def _looked_up(indices: Array, table: Array) -> Array:
    """Taking RGBA as one 32-bit word is several times faster than pyqtgraph."""
    return table.view(np.uint32).take(indices)[..., None].view(np.uint8)


def windowed(pixels: Array, low: float, high: float) -> Array:
    """Table indices: 1 at `low` and below, 255 at `high` and above, and 0 for NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.subtract(pixels, low, dtype=np.float32, order="C")
        scaled *= 254 / max(high - low, 1e-30)
        scaled += 1.5
        np.clip(scaled, 1, 255, out=scaled)
        np.fmax(scaled, 0, out=scaled)  # turns NaN into 0
        return np.asarray(scaled, np.uint8)


def shaded(pixels: Array, low: float, high: float, name: str, veiled: bool) -> Array:
    """RGBA of windowed values. Most scans hold 8 or 16 bits, and take a single look-up."""
    if pixels.dtype.kind not in "iu" or pixels.itemsize > 2:
        return coloured(windowed(pixels, low, high), name, veiled)
    words = _colour_of_each_value(pixels.dtype, low, high, name)
    return words.take(pixels.view(f"u{pixels.itemsize}"))[..., None].view(np.uint8)


@lru_cache(maxsize=8)
def _colour_of_each_value(kind: np.dtype[np.generic], low: float, high: float, name: str) -> Array:
    values = np.arange(256**kind.itemsize, dtype=f"u{kind.itemsize}").view(kind)
    return coloured(windowed(values, low, high), name).view(np.uint32).ravel()


def coloured_labels(pixels: Array, labels: Volume, outlined: bool, magnification: int = 1) -> Array:
    """RGBA of a slice of a label map. `magnification` is the screen's pixels to one of the slice."""
    indices = _label_indices(pixels, outlined, magnification)
    table = colour_table("FreeSurfer" if freesurfer.is_used_in(labels.labels) else "labels")
    if labels.colours:
        table = table.copy()
        table[palette_indices(np.array(list(labels.colours))), :3] = list(labels.colours.values())
    return _looked_up(indices, table)


def _label_indices(pixels: Array, outlined: bool, magnification: int) -> Array:
    """Table indices for a slice of labels, filled or as outlines.

    Outlines are drawn on a finer grid, to be thin. It is no finer than the screen, on which they would fade.
    """
    indices = palette_indices(pixels)
    indices[pixels == PENDING] = _PENDING_INDEX
    if not outlined:
        return indices
    fineness = max(1, min(_FINEST_OUTLINE, magnification, _OUTLINE_PIXELS // max(indices.shape)))
    return outlines(indices, fineness)
