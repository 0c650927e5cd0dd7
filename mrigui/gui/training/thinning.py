"""Reducing a curve of any length to what a plot can show."""

from dataclasses import dataclass

import numpy as np

from mrigui.engine.training.history import Curve
from mrigui.scans.voxels import Array

POINTS = 300
"""The most points that a line of a plot gets."""


@dataclass(frozen=True)
class Thinned:
    """A curve in bins: each bin's middle step, and the mean, lowest and highest of its values."""

    steps: Array
    mean: Array
    low: Array
    high: Array


def thin(curve: Curve, first: float = -np.inf, last: float = np.inf) -> Thinned:
    """Reduce the part of a curve between two steps to at most `POINTS` bins.

    Each bin's extremes are kept, so no spike is lost.
    """
    start, stop = np.searchsorted(curve.steps, (first, last))
    # One more point on each side, so that the line reaches the plot's edges.
    part = slice(max(0, start - 1), stop + 1)
    steps = curve.steps[part]
    values = curve.values[part]
    if len(steps) <= POINTS:
        return Thinned(steps, values, values, values)
    # A power of two, so that the bins of a growing curve stay put and the line does not shimmer.
    bin_size = 2 ** int(np.ceil(np.log2(len(steps) / POINTS)))
    starts = np.arange(0, len(steps), bin_size)
    ends = np.append(starts[1:], len(steps))
    return Thinned(
        steps=(steps[starts] + steps[ends - 1]) / 2,
        mean=np.add.reduceat(values, starts) / (ends - starts),
        low=np.minimum.reduceat(values, starts),
        high=np.maximum.reduceat(values, starts),
    )


def smoothed(values: Array, weight: float) -> Array:
    """Smooth values with an exponential average that is corrected for its start.

    `weight` is from 0, which does not smooth, to below 1.
    """
    kernel = weight ** np.arange(len(values))
    return np.asarray(np.convolve(values, kernel)[: len(values)] / np.cumsum(kernel))
