"""Slice profiles: how thin slices make up a thick one, and smooth guesses at the way back.

Thick slice k covers thin slices `factor * k` to `factor * k + factor - 1`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

Weights = NDArray[Any]
_FWHM = math.sqrt(8 * math.log(2))


def box_profile(factor: int, filled: float = 1.0) -> Weights:
    """Over one thick slice's thin ones. `filled` is its thickness over the spacing, so under 1 leaves a gap."""
    edges = np.clip(np.arange(factor + 1) / factor - 0.5, -filled / 2, filled / 2)
    return np.asarray(np.diff(edges) / np.ptp(edges), np.float32)


def gaussian_profile(factor: int, fwhm: float) -> Weights:
    """Over the thick slice's thin ones and as many more on each side. `fwhm` is in thin slices."""
    reach = math.ceil(1.5 * fwhm)
    shares = np.diff(special.ndtr((np.arange(-reach, factor + reach + 1) - factor / 2) * _FWHM / fwhm))
    return np.asarray(shares / shares.sum(), np.float32)


def thickened(thin: NDArray[Any], factor: int, profile: Weights) -> NDArray[Any]:
    """Along the first axis. The end slices stand in for those past them, and a remainder is left out."""
    starts = np.arange(len(thin) // factor) * factor - (len(profile) - factor) // 2
    parts = (weight * thin.take(starts + offset, 0, mode="clip") for offset, weight in enumerate(profile))
    return np.asarray(sum(parts), np.float32)


def cubic_weights(count: int, factor: int) -> Weights:
    """The (thin, thick) matrix of cubic spline interpolation."""
    places = (np.arange(count * factor) + 0.5) / factor - 0.5
    columns = [ndimage.map_coordinates(unit, [places], order=3, mode="nearest") for unit in np.eye(count)]
    return np.stack(columns, 1).astype(np.float32)


def cubic(thick: NDArray[Any], factor: int) -> NDArray[Any]:
    return np.tensordot(cubic_weights(len(thick), factor), thick, 1)


def cosines(factor: int, count: int) -> Weights:
    """(thin slice, wave): the mean over each thin slice of cosines with 0, 1, ... half periods in the thick one."""
    waves, middles = np.arange(count), (np.arange(factor) + 0.5) / factor
    return np.asarray(np.cos(np.pi * np.outer(middles, waves)) * np.sinc(waves / (2 * factor)), np.float32)
