"""Drawing maps on the anatomy of any scan, and simulating the spin echoes that they would give.

Maps and scans are (3, ..., row, column), as in `mapping`. A tissue is its T1, T2 and PD. Times are in seconds.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from mrigui.physics.signals import spin_echo
from mrigui.scans.voxels import Array
from mrigui.tasks.common import log_uniform
from mrigui.tasks.relaxometry.mapping import LARGEST, Triple, along_first_axis

RECOVERIES = np.array([(0.3, 0.9), (1.6, 6.0), (2.0, 8.0)])
"""The shortest and the longest recovery time of the T1-, the PD- and the T2-weighted scan."""
ECHOES = np.array([(0.006, 0.025), (0.007, 0.035), (0.06, 0.14)])
"""The same for their echo times."""
_NOISE_LIMITS = (0.002, 0.04)

_BRAIN_TISSUES = np.array([(3.2, 0.38, 1.0), (1.25, 0.095, 0.83), (0.8, 0.07, 0.7)])
"""Fluid, grey matter and white matter, which is from dark to bright in a T1-weighted scan."""
_BRAIN_SPREAD = (0.2, 0.2, 0.06)
"""The deviations of the logarithms of their T1, T2 and PD between cases."""
_TISSUE_LIMITS = np.array([(0.25, 0.03, 0.4), (3.5, 0.3, 1.05)])
_AIR = 0.08
"""Anatomy under this share of its peak is air."""
_BRAIN_SHARE = 0.6
_REVERSED_SHARE = 1 / 3
_SHARE_WITH_AIR = 0.7
_BROAD_SIGMA = 6
_FINE_SIGMA = 1.2

_PIXELS_PER_LESION = 400
_LESION_REACH = 7
_SQUARE_LESION_SHARE = 1 / 3
_SHARP_LESION_SHARE = 0.5
_RELATED_LESION_SHARE = 0.7
"""So many lesions are an altered form of the tissue around them. The others are of any tissue."""
_LESION_SHIFT = (0.1, 0.2, 0)
_LESION_SPREAD = (0.3, 0.35, 0.1)
"""The mean and the deviation of that alteration, in the logarithms of T1, T2 and PD."""

_STANDARD_TRIPLE = Triple([0, 1, 2], np.array([0.6, 3.0, 4.5]), np.array([0.01, 0.015, 0.1]))
_STANDARD_QUANTILES = (0.08, 0.35, 0.8)
"""Where the three brain tissues lie among the anatomy's brightnesses."""
_STANDARD_NOISE = 0.01
_STANDARD_LESION = (1.5, 0.14, 0.88)
_STANDARD_LESION_COUNT = 40


@dataclass(frozen=True)
class Simulated:
    """Known maps, and the scans that they give."""

    maps: Array
    lesions: Array
    """Marks the lesions' voxels."""
    triple: Triple
    clean: Array
    """The scans without their noise."""
    scans: Array
    noise: Array
    """The three scans' standard deviations."""


def random_case(patch: Array, rng: np.random.Generator) -> Simulated:
    """Simulate a case to train on, with random tissues, lesions, times and noise on a 2D patch of anatomy."""
    anatomy = scipy.ndimage.gaussian_filter(patch, rng.uniform(0.3, 1.1))
    tissues = _random_tissues(rng)
    maps = _drawn_on(anatomy, _random_levels(anatomy, len(tissues), rng), tissues)
    maps *= _random_texture(maps.shape, rng)

    lesions = np.zeros(anatomy.shape, bool)
    for _ in range(rng.integers(1 + anatomy.size // _PIXELS_PER_LESION)):
        _add_lesion(maps, lesions, rng)

    brightness = rng.uniform(0.6, 1.7)
    has_air = rng.random() < _SHARE_WITH_AIR
    maps[2] *= brightness * _tissue_share(anatomy) if has_air else brightness

    recoveries = log_uniform(RECOVERIES.T, rng)
    echoes = log_uniform(ECHOES.T, rng)
    noise = log_uniform(_NOISE_LIMITS, rng) * rng.uniform(0.8, 1.25, 3)
    return _scanned(maps, lesions, Triple([0, 1, 2], recoveries, echoes), noise, rng)


def standard_case(slices: Array) -> Simulated:
    """Simulate a case to score on, which is always the same for the same (slice, row, column) of anatomy.

    It has brain tissues by brightness, lesions of 3 × 3 pixels, usual times, and noise of 1% of water's density.
    """
    rng = np.random.default_rng(0)
    anatomy = scipy.ndimage.gaussian_filter(slices, (0, 0.6, 0.6))
    inside = anatomy >= min(2 * _AIR, anatomy.max())
    maps = _drawn_on(anatomy, np.quantile(anatomy[inside], _STANDARD_QUANTILES), _BRAIN_TISSUES)

    centres = np.zeros(anatomy.shape, bool)
    centres.flat[rng.choice(np.flatnonzero(inside), _STANDARD_LESION_COUNT)] = True
    lesions = scipy.ndimage.binary_dilation(centres, np.ones((1, 3, 3))) & inside
    maps[:, lesions] = np.array(_STANDARD_LESION)[:, None]

    maps[2] *= _tissue_share(anatomy)
    return _scanned(maps, lesions, _STANDARD_TRIPLE, np.full(3, _STANDARD_NOISE), rng)


def _scanned(maps: Array, lesions: Array, triple: Triple, noise: Array, rng: np.random.Generator) -> Simulated:
    """Put the maps through the signal equation, and add Rician noise: the magnitude after complex Gaussian noise."""

    def broadcastable(values: Array) -> Array:
        return along_first_axis(values, maps.ndim).astype(np.float32)

    maps = np.minimum(maps, broadcastable(np.array(LARGEST)), dtype=np.float32)
    t1, t2, density = maps
    clean = density * spin_echo(t1, t2, broadcastable(triple.recovery), broadcastable(triple.echo))
    real, imaginary = broadcastable(noise) * rng.standard_normal((2, *clean.shape), np.float32)
    scans = np.sqrt((clean + real) ** 2 + imaginary**2)
    return Simulated(maps, lesions, triple, clean, scans, noise)


def _drawn_on(anatomy: Array, levels: Array, tissues: Array) -> Array:
    """Make maps that hold each tissue where the anatomy is as bright as its level, and mixtures in between."""
    return np.stack([np.interp(anatomy, levels, values) for values in tissues.T], dtype=np.float32)


def _tissue_share(anatomy: Array) -> Array:
    """How much of each voxel is tissue: 1 in the body, and falling to 0 in air."""
    return np.clip(anatomy / _AIR / 2, 0, 1)


def _random_tissues(rng: np.random.Generator) -> Array:
    """Draw (tissue, 3), for the anatomy from dark to bright: those of a brain, or three to five of any kind."""
    if rng.random() < _BRAIN_SHARE:
        tissues: Array = _BRAIN_TISSUES * rng.lognormal(0, _BRAIN_SPREAD, (3, 3))
        return tissues[::-1] if rng.random() < _REVERSED_SHARE else tissues
    return np.array([_any_tissue(rng) for _ in range(rng.integers(3, 6))])


def _any_tissue(rng: np.random.Generator) -> Array:
    """Draw a tissue of any kind, whose T2 is at most a third of its T1."""
    tissue: Array = log_uniform(_TISSUE_LIMITS, rng)
    tissue[1] = min(tissue[1], tissue[0] / 3)
    return tissue


def _random_levels(anatomy: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw a brightness for each of `count` tissues, spread over those of the anatomy."""
    shares = (np.arange(count) + rng.uniform(0.05, 0.95, count)) / count
    ordered = np.sort(anatomy[anatomy >= min(_AIR, anatomy.max())])
    levels = ordered[(shares**1.3 * len(ordered)).astype(int)]
    return np.asarray(levels + 0.05 * shares)  # they must rise, even in a flat patch


def _random_texture(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Draw factors near 1 by which each map varies by itself, both broadly and finely.

    Without them, a network could take one map for a function of the others.
    """
    broad_deviations = rng.uniform(0, 0.06, 3)
    fine_deviations = rng.uniform(0, 0.18, 3) ** 2
    broad = _blurred_noise(shape, _BROAD_SIGMA, broad_deviations, rng)
    fine = _blurred_noise(shape, _FINE_SIGMA, fine_deviations, rng)
    return np.asarray(np.exp(broad + fine))


def _blurred_noise(shape: tuple[int, ...], sigma: float, deviations: Array, rng: np.random.Generator) -> Array:
    """Draw (3, row, column) of noise that is blurred over `sigma` pixels, with a deviation for each map."""
    _, rows, columns = shape
    noise = _blur_matrix(rows, sigma) @ rng.standard_normal(shape, np.float32) @ _blur_matrix(columns, sigma).T
    scales = (deviations / noise.std((1, 2))).astype(np.float32)
    return np.asarray(noise * scales[:, None, None])


@cache
def _blur_matrix(side: int, sigma: float) -> Array:
    return np.asarray(scipy.ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, 0))


def _add_lesion(maps: Array, lesions: Array, rng: np.random.Generator) -> None:
    """Draw a small lesion into 2D maps, and mark it in `lesions`. It is round or nearly square, and sharp or soft."""
    radii = rng.uniform(0.9, 3.5) * rng.uniform(0.75, 1.3, 2)
    power = 6 if rng.random() < _SQUARE_LESION_SHARE else 2
    centre = (rng.random(2) * lesions.shape).tolist()
    sharpness = 50 if rng.random() < _SHARP_LESION_SHARE else 2

    row, column = (int(place) for place in centre)
    rows = slice(max(0, row - _LESION_REACH), row + _LESION_REACH + 1)
    columns = slice(max(0, column - _LESION_REACH), column + _LESION_REACH + 1)
    down = (np.arange(lesions.shape[0])[rows] - centre[0]) / radii[0]
    across = (np.arange(lesions.shape[1])[columns] - centre[1]) / radii[1]
    distance = (down[:, None] ** power + across**power) ** (1 / power)  # 1 on the lesion's edge
    share = ((1 - distance) * sharpness + 0.5).clip(0, 1)

    if rng.random() < _RELATED_LESION_SHARE:
        tissue = maps[:, row, column] * np.exp(_LESION_SHIFT + rng.standard_normal(3) * _LESION_SPREAD)
    else:
        tissue = _any_tissue(rng)
    maps[:, rows, columns] += share * (tissue[:, None, None] - maps[:, rows, columns])
    lesions[rows, columns] |= share > 0.5
