"""Sampling masks over (readout, phase). A mask of whole lines has one row, which stands for all."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
_Shape = tuple[int, int]
_POISSON_RELAXATION = 0.9


def _offsets(count: int) -> NDArray[Any]:
    return np.arange(count) - count // 2


def _central(count: int, length: int) -> Mask:
    return (-(length // 2) <= _offsets(count)) & (_offsets(count) < length - length // 2)


def _radius(shape: _Shape) -> NDArray[Any]:
    return np.asarray(np.hypot(_offsets(shape[0])[:, None] / shape[0], _offsets(shape[1]) / shape[1]))


def _drawn(kept: Mask, density: NDArray[Any], acceleration: float, rng: np.random.Generator) -> Mask:
    """Add to `kept` without replacement, up to the acceleration's share."""
    waits = np.where(kept, -1, rng.exponential(size=kept.shape) / density)
    mask = np.zeros(kept.size, bool)
    mask[np.argsort(waits, axis=None)[: max(kept.sum(), round(kept.size / acceleration))]] = True
    return mask.reshape(kept.shape)


def _regular(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """As scanners count it: every so many lines, and the centre on top."""
    cells = np.floor(_offsets(shape[1]) / acceleration)
    return np.asarray((cells != np.floor((_offsets(shape[1]) - 1) / acceleration)) | _central(shape[1], centre))[None]


def _random_lines(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    return _drawn(_central(shape[1], centre)[None], np.ones(1), acceleration, rng)


def _gaussian_lines(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    density = np.exp(-0.5 * (_radius((1, shape[1])) / rng.uniform(0.15, 0.3)) ** 2)
    return _drawn(_central(shape[1], centre)[None], density, acceleration, rng)


def _central_block(shape: _Shape, centre: int) -> Mask:
    return _central(shape[0], centre)[:, None] & _central(shape[1], centre)


def _gaussian_points(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    density = np.exp(-0.5 * (_radius(shape) / rng.uniform(0.15, 0.3)) ** 2)
    return _drawn(_central_block(shape, centre), density, acceleration, rng)


def _poisson_disc(shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """Dart throwing with discs that grow outwards, and that shrink whenever no dart fits."""
    mask, discs = _central_block(shape, centre), 1 + 4 * _radius(shape)
    missing = round(mask.size / acceleration) - int(mask.sum())
    discs *= 1.3 * math.sqrt(acceleration * np.mean(discs**-2.0))
    reach = math.ceil(discs.max())
    distances = np.hypot(*np.indices((2 * reach + 1,) * 2) - reach)
    padded = np.pad(np.where(mask, 0.0, np.inf), reach)
    nearest = padded[reach:-reach, reach:-reach]
    while missing > 0:
        for row, column in rng.permutation(np.argwhere(nearest >= discs)).tolist():
            if missing and nearest[row, column] >= discs[row, column]:
                around = padded[row : row + 2 * reach + 1, column : column + 2 * reach + 1]
                np.minimum(around, distances, out=around)
                mask[row, column], missing = True, missing - 1
        discs *= _POISSON_RELAXATION
    return mask


_Pattern = Callable[[_Shape, float, int, np.random.Generator], Mask]
LINE_MASKS: dict[str, _Pattern] = {"regular": _regular, "random": _random_lines, "gaussian": _gaussian_lines}
POINT_MASKS: dict[str, _Pattern] = {"gaussian-2d": _gaussian_points, "poisson": _poisson_disc}


def make_mask(kind: str, shape: _Shape, acceleration: float, centre: int, rng: np.random.Generator) -> Mask:
    """`centre` is the width, in samples, of the fully sampled middle."""
    return (LINE_MASKS | POINT_MASKS)[kind](shape, acceleration, centre, rng)


def sampled_centre(mask: Mask, largest: _Shape) -> _Shape:
    """The size of a fully sampled block around the centre, grown along both axes in turn."""

    def is_full(rows: int, columns: int) -> bool:
        top, left = mask.shape[0] // 2 - rows // 2, mask.shape[1] // 2 - columns // 2
        return bool(mask[max(0, top) : top + rows, max(0, left) : left + columns].all())

    if not is_full(rows := 1, columns := 1):
        return 0, 0
    for _ in range(max(largest)):
        rows += (taller := rows < largest[0] and is_full(rows + 1, columns))
        columns += (wider := columns < largest[1] and is_full(rows, columns + 1))
        if not (taller or wider):
            break
    return rows, columns


def outer_part(mask: Mask) -> Mask:
    """What was sampled outside the fully sampled centre."""
    rows, columns = sampled_centre(mask, (mask.shape[0], mask.shape[1]))
    return mask & ~(_central(mask.shape[0], rows)[:, None] & _central(mask.shape[1], columns))


def compact(mask: Mask) -> Mask:
    return mask[:1] if (mask == mask[:1]).all() else mask


def lines_run_across(mask: Mask) -> bool:
    """Whether whole rows are missing rather than columns, as they may be in a bare array."""
    return bool(mask.any(axis=1).mean() < mask.any(axis=0).mean())
