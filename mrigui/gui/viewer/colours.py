"""From values to colours. Index 0 of every table is for voxels with no value."""

import colorsys
from functools import cache

import numpy as np
import pyqtgraph as pg

from mrigui.scans.volume import Array

_NAMED = {"viridis": "viridis", "inferno": "inferno", "turbo": "turbo", "blue-red": "CET-D1"}
COLOUR_MAPS = ("grey", "inverted", *_NAMED)
LABELS = "labels"
_FIRST_LABELS = ((240, 98, 90), (86, 180, 233), (245, 200, 70), (90, 200, 130), (200, 130, 230), (255, 150, 60))
_VEIL = (4, 22, 36, 150)
_GOLDEN_RATIO = 0.618034


@cache
def colour_table(name: str, veiled: bool = False) -> Array:
    """`veiled` dims what lies under index 0, which shows the tiles of a result that are still to come."""
    table = np.full((256, 4), 255, np.uint8)
    if name in _NAMED:
        table[1:, :3] = pg.colormap.get(_NAMED[name]).getLookupTable(nPts=255, alpha=False)
    elif name == LABELS:
        table[1:, :3] = [255 * np.array(colorsys.hsv_to_rgb(n * _GOLDEN_RATIO % 1, 0.6, 0.95)) for n in range(255)]
        table[1 : 1 + len(_FIRST_LABELS), :3] = _FIRST_LABELS
    else:
        table[1:, :3] = np.linspace(*((255, 0) if name == "inverted" else (0, 255)), 255).round()[:, None]
    table[0] = _VEIL if veiled else 0
    return table


def windowed(pixels: Array, low: float, high: float) -> Array:
    """Table indices: 1 at `low` and below, 255 at `high` and above, and 0 for NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.subtract(pixels, low, dtype=np.float32, order="C")
        scaled *= 254 / max(high - low, 1e-30)
        scaled += 1.5
        return np.asarray(np.fmax(np.clip(scaled, 1, 255, out=scaled), 0, out=scaled), np.uint8)


def label_indices(pixels: Array) -> Array:
    labels = np.nan_to_num(pixels, posinf=0, neginf=0).astype(np.int64)
    return np.ascontiguousarray(np.where(labels > 0, (labels - 1) % 255 + 1, 0), np.uint8)


def label_colour(value: int) -> tuple[int, int, int]:
    red, green, blue, _ = colour_table(LABELS)[label_indices(np.array([value]))[0]].tolist()
    return red, green, blue
