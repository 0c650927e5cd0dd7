"""Sampling masks: drawing them, and finding their fully sampled centre.

A mask is a boolean (readout, phase) array that is true where k-space is measured. A mask of whole lines has one row,
which stands for all. An acceleration of R measures 1 / R of the samples.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
_Shape = tuple[int, int]
# The range of a Gaussian density's deviation, as a share of k-space's width.
_GAUSSIAN_WIDTHS = (0.15, 0.3)
_DISC_GROWTH = 4
_FIRST_DISC_SCALE = 1.3
_DISC_SHRINKAGE = 0.9


def _offsets(count: int) -> NDArray[Any]:
    """Each sample's distance from zero frequency along one axis, with its sign."""
    return np.arange(count) - count // 2


def _central(count: int, length: int) -> Mask:
    """True at the middle `length` of `count` samples."""
    offsets = _offsets(count)
    return (-(length // 2) <= offsets) & (offsets < length - length // 2)


def _central_block(shape: _Shape, rows: int, columns: int) -> Mask:
    return _central(shape[0], rows)[:, None] & _central(shape[1], columns)


def _radius(shape: _Shape) -> NDArray[Any]:
    """Each sample's distance from zero frequency, which is 0.5 at the middle of an edge."""
    return np.asarray(np.hypot(_offsets(shape[0])[:, None] / shape[0], _offsets(shape[1]) / shape[1]))


def _gaussian_density(shape: _Shape, rng: np.random.Generator) -> NDArray[Any]:
    """exp(-radius² / 2 width²), with a random width."""
    width = rng.uniform(*_GAUSSIAN_WIDTHS)
    return np.asarray(np.exp(-0.5 * (_radius(shape) / width) ** 2))


def _filled_up(kept: Mask, density: NDArray[Any], acceleration: float, rng: np.random.Generator) -> Mask:
    """`kept`, and further samples up to the acceleration's share, drawn by their density without replacement."""
    # Each sample waits a random time, at a rate of its density. The first to arrive are measured.
    waits = np.where(kept, -1, rng.exponential(size=kept.shape) / density)
    count = max(kept.sum(), round(kept.size / acceleration))
    mask = np.zeros(kept.size, bool)
    mask[np.argsort(waits, axis=None)[:count]] = True
    return mask.reshape(kept.shape)


def _regular_lines(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """Every so many lines, with the centre on top of them. That is how scanners count acceleration."""
    offsets = _offsets(shape[1])
    starts_a_period = np.floor(offsets / acceleration) != np.floor((offsets - 1) / acceleration)
    return np.asarray(starts_a_period | _central(shape[1], centre))[None]


def _random_lines(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    return _filled_up(_central(shape[1], centre)[None], np.ones(1), acceleration, rng)


def _gaussian_lines(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    density = _gaussian_density((1, shape[1]), rng)
    return _filled_up(_central(shape[1], centre)[None], density, acceleration, rng)


def _gaussian_points(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    density = _gaussian_density(shape, rng)
    return _filled_up(_central_block(shape, centre, centre), density, acceleration, rng)


def _regular_points(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """The lattice of a 3D scan, with the centre on top. Its rows are shifted against each other, as in CAIPIRINHA.

    It skips a whole number of samples, at least 2.
    """
    period = max(2, round(acceleration))
    row_step = int(rng.choice([step for step in (1, 2, 3) if period % step == 0 and step < period]))
    column_step = period // row_step
    shift = int(rng.integers(1 if row_step == 1 else 0, column_step))
    rows = _offsets(shape[0])[:, None]
    on_lattice = (rows % row_step == 0) & ((_offsets(shape[1]) - shift * (rows // row_step)) % column_step == 0)
    return np.asarray(on_lattice | _central_block(shape, centre, centre))


def _poisson_disc(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """Random points that each keep a disc around them clear, by dart throwing.

    The discs grow towards the edge of k-space, and all of them shrink whenever no further dart fits.
    """
    mask = _central_block(shape, centre, centre)
    missing = round(mask.size / acceleration) - int(mask.sum())
    disc_radii = 1 + _DISC_GROWTH * _radius(shape)
    disc_radii *= _FIRST_DISC_SCALE * math.sqrt(acceleration * np.mean(disc_radii**-2.0))
    reach = math.ceil(disc_radii.max())
    side = 2 * reach + 1
    distances_from_dart = np.hypot(*np.indices((side, side)) - reach)
    # Each sample's distance to the nearest measured one, as a view of an array with room for darts at the edge.
    padded_nearest = np.pad(np.where(mask, 0.0, np.inf), reach)
    nearest = padded_nearest[reach:-reach, reach:-reach]
    while missing > 0:
        for row, column in rng.permutation(np.argwhere(nearest >= disc_radii)).tolist():
            if missing and nearest[row, column] >= disc_radii[row, column]:
                around = padded_nearest[row : row + side, column : column + side]
                np.minimum(around, distances_from_dart, out=around)
                mask[row, column] = True
                missing -= 1
        disc_radii *= _DISC_SHRINKAGE
    return mask


_Pattern = Callable[[_Shape, float, int, np.random.Generator], Mask]
LINE_MASKS: dict[str, _Pattern] = {"regular": _regular_lines, "random": _random_lines, "gaussian": _gaussian_lines}
POINT_MASKS: dict[str, _Pattern] = {
    "regular-2d": _regular_points,
    "gaussian-2d": _gaussian_points,
    "poisson": _poisson_disc,
}


def make_mask(kind: str, shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """Draw one of `LINE_MASKS` or `POINT_MASKS`. `centre` is the width, in samples, of its fully sampled middle."""
    pattern = (LINE_MASKS | POINT_MASKS)[kind]
    return pattern(shape, acceleration, centre, rng)


def sampled_centre(mask: Mask, largest: _Shape) -> _Shape:
    """The size of a fully sampled block around the centre, grown along both axes in turn up to `largest`."""

    def is_full(rows: int, columns: int) -> bool:
        top = mask.shape[0] // 2 - rows // 2
        left = mask.shape[1] // 2 - columns // 2
        return bool(mask[max(0, top) : top + rows, max(0, left) : left + columns].all())

    if not is_full(1, 1):
        return 0, 0
    rows = 1
    columns = 1
    while True:
        size_before = (rows, columns)
        if rows < largest[0] and is_full(rows + 1, columns):
            rows += 1
        if columns < largest[1] and is_full(rows, columns + 1):
            columns += 1
        if (rows, columns) == size_before:
            return rows, columns


def outer_part(mask: Mask) -> Mask:
    """What was sampled outside the fully sampled centre."""
    shape = (mask.shape[0], mask.shape[1])
    rows, columns = sampled_centre(mask, shape)
    return mask & ~_central_block(shape, rows, columns)


def compact(mask: Mask) -> Mask:
    """The mask as one row if it consists of whole lines, and otherwise as it is."""
    return mask[:1] if (mask == mask[:1]).all() else mask


def lines_run_across(mask: Mask) -> bool:
    """Whether whole rows are missing rather than columns, as they may be in a bare array."""
    return bool(mask.any(axis=1).mean() < mask.any(axis=0).mean())
