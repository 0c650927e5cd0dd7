"""Where nnU-Net puts its windows, and how it weights them. Its networks see all of a window, so both show in labels."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mrigui.engine.tile_planning import Tile
from mrigui.scans.voxels import Array

_SIGMAS_PER_WINDOW = 8


def spread_windows(shape: Sequence[int], size: Sequence[int], overlap: float) -> list[Tile]:
    """The fewest windows that overlap by at least this share, spread evenly from edge to edge."""
    pieces_by_axis = []
    for length, side in zip(shape, size, strict=True):
        longest_step = max(1, side * (1 - overlap))
        steps = math.ceil((length - side) / longest_step)
        step = (length - side) / max(steps, 1)
        starts = [round(step * number) for number in range(steps + 1)]
        pieces_by_axis.append([slice(start, start + side) for start in starts])
    return [Tile(region, region) for region in itertools.product(*pieces_by_axis)]


def peaked_weights(size: Sequence[int]) -> Array:
    """A Gaussian with no floor, whose peak is on a voxel, and whose sigma is an eighth of each side."""
    squares = []
    for indices, side in zip(np.indices(size, sparse=True), size, strict=True):
        sigma = side / _SIGMAS_PER_WINDOW
        squares.append(((indices - side // 2) / sigma) ** 2)
    return np.asarray(np.exp(-sum(squares) / 2), np.float32)
