"""Slice profiles, which say how thin slices make up a thick one, and smooth guesses at the way back.

Thick slice k covers thin slices `factor · k` to `factor · k + factor − 1`. A profile holds one weight for each thin
slice that contributes. It is centred on the thick slice, and adds up to 1. Slices lie along the first axis.
"""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

Weights = NDArray[Any]
_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
_REACH_PER_FWHM = 1.5


def box_profile(factor: int, filled: float = 1.0) -> Weights:
    """Make a rectangular profile, of shape (factor,). Each weight is the share of the box that lies in that thin slice.

    `filled` is the thick slice's thickness over its spacing, so a value under 1 leaves a gap.
    """
    edges = np.clip(np.arange(factor + 1) / factor - 0.5, -filled / 2, filled / 2)
    return np.asarray(np.diff(edges) / np.ptp(edges), np.float32)


def gaussian_profile(factor: int, fwhm: float) -> Weights:
    """Make a Gaussian profile, whose full width at half its height is `fwhm` thin slices.

        weight ∝ Φ(upper edge / σ) − Φ(lower edge / σ),  where σ = fwhm / √(8 ln 2)

    Φ is the normal distribution function, and the edges are the thin slice's, from the middle of the thick one. The
    profile reaches past the thick slice, equally far on each side, so its shape is (factor + 2 · reach,).
    """
    reach = math.ceil(_REACH_PER_FWHM * fwhm)
    edges = np.arange(-reach, factor + reach + 1) - factor / 2
    shares = np.diff(scipy.special.ndtr(edges * _FWHM_PER_SIGMA / fwhm))
    return np.asarray(shares / shares.sum(), np.float32)


def thickened(thin: NDArray[Any], factor: int, profile: Weights) -> NDArray[Any]:
    """Turn (thin slice, ...) into (thick slice, ...).

        thick[k] = Σ_j profile[j] · thin[factor · k − reach + j],  where reach = (len(profile) − factor) / 2

    The end slices stand in for those past them. Thin slices that do not fill a last thick one are left out.
    """
    reach = (len(profile) - factor) // 2
    starts = np.arange(len(thin) // factor) * factor - reach
    parts = (weight * thin.take(starts + offset, 0, mode="clip") for offset, weight in enumerate(profile))
    return np.asarray(sum(parts), np.float32)


def cubic_weights(count: int, factor: int) -> Weights:
    """Make the (thin slice, thick slice) matrix of cubic spline interpolation between `count` thick slices.

    Counted in thick slices, the middle of thin slice i lies at (i + ½) / factor − ½.
    """
    places = (np.arange(count * factor) + 0.5) / factor - 0.5
    columns = [scipy.ndimage.map_coordinates(unit, [places], order=3, mode="nearest") for unit in np.eye(count)]
    return np.stack(columns, 1).astype(np.float32)


def cubic(thick: NDArray[Any], factor: int) -> NDArray[Any]:
    """Turn (thick slice, ...) into (thin slice, ...) by cubic spline interpolation."""
    return np.tensordot(cubic_weights(len(thick), factor), thick, 1)


def cosines(factor: int, count: int) -> Weights:
    """Make the (thin slice, wave) matrix of cosines that have 0, 1, ... half periods across one thick slice.

        matrix[i, n] = cos(π · n · (i + ½) / factor) · sinc(n / (2 · factor))

    The sinc turns the wave's value in the middle of the thin slice into its mean over that slice.
    """
    waves = np.arange(count)
    middles = (np.arange(factor) + 0.5) / factor
    return np.asarray(np.cos(np.pi * np.outer(middles, waves)) * np.sinc(waves / (2 * factor)), np.float32)
