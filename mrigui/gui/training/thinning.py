"""Reducing a curve of any length to what a plot can show."""

from dataclasses import dataclass

import numpy as np

from mrigui.engine.training.history import Curve
from mrigui.scans.voxels import Array

POINTS = 300


@dataclass(frozen=True)
class Thinned:
    steps: Array
    mean: Array
    low: Array
    high: Array


def thin(curve: Curve, first: float = -np.inf, last: float = np.inf) -> Thinned:
    """The part between two steps, in at most `POINTS` bins. Their extremes are kept, so no spike is lost."""
    start, stop = np.searchsorted(curve.steps, (first, last))
    part = slice(max(0, start - 1), stop + 1)
    steps, values = curve.steps[part], curve.values[part]
    if len(steps) <= POINTS:
        return Thinned(steps, values, values, values)
    # A power of two, so that the bins of a growing curve stay put and the line does not shimmer.
    edges = np.arange(0, len(steps), 2 ** int(np.ceil(np.log2(len(steps) / POINTS))))
    ends = np.append(edges[1:], len(steps))
    mean = np.add.reduceat(values, edges) / (ends - edges)
    middles = (steps[edges] + steps[ends - 1]) / 2
    return Thinned(middles, mean, np.minimum.reduceat(values, edges), np.maximum.reduceat(values, edges))


def smoothed(values: Array, weight: float) -> Array:
    """An exponential average, corrected for its start. `weight` is from 0 (none) to below 1."""
    kernel = weight ** np.arange(len(values))
    return np.asarray(np.convolve(values, kernel)[: len(values)] / np.cumsum(kernel))
