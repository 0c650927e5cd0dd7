"""Maps drawn on the anatomy of any scan, and the spin echoes that they would give. Arrays end in (row, column)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from mrigui.physics.signals import spin_echo
from mrigui.scans.voxels import Array
from mrigui.tasks.common import log_uniform
from mrigui.tasks.relaxometry.mapping import LARGEST, Triple

# For the T1-, the PD- and the T2-weighted scan, in seconds.
RECOVERIES = np.array([(0.3, 0.9), (1.6, 6.0), (2.0, 8.0)])
ECHOES = np.array([(0.006, 0.025), (0.007, 0.035), (0.06, 0.14)])
NOISES = (0.002, 0.04)
# T1, T2 and PD of fluid, grey and white matter; and the limits of any other tissue.
_BRAIN = np.array([(3.2, 0.38, 1.0), (1.25, 0.095, 0.83), (0.8, 0.07, 0.7)])
_ANY_TISSUE = np.array([(0.25, 0.03, 0.4), (3.5, 0.3, 1.05)])
_TEST_PROTOCOL = Triple([0, 1, 2], np.array([0.6, 3.0, 4.5]), np.array([0.01, 0.015, 0.1]))
_TEST_NOISE, _TEST_LESION, _TEST_LESIONS = 0.01, (1.5, 0.14, 0.88), 40
_AIR, _LESION_REACH = 0.08, 7


@dataclass(frozen=True)
class Simulated:
    maps: Array
    lesions: Array
    triple: Triple
    clean: Array
    scans: Array
    noise: Array


def _scanned(maps: Array, lesions: Array, triple: Triple, noise: Array, rng: np.random.Generator) -> Simulated:
    def by_scan(values: Sequence[float] | Array) -> Array:
        return np.reshape(values, (3, *[1] * lesions.ndim)).astype(np.float32)

    maps = np.minimum(maps, by_scan(LARGEST), dtype=np.float32)
    clean = maps[2] * spin_echo(maps[0], maps[1], by_scan(triple.recovery), by_scan(triple.echo))
    real, imaginary = by_scan(noise) * rng.standard_normal((2, *clean.shape), np.float32)
    return Simulated(maps, lesions, triple, clean, np.sqrt((clean + real) ** 2 + imaginary**2), noise)


def _any_tissue(rng: np.random.Generator) -> Array:
    tissue: Array = log_uniform(_ANY_TISSUE, rng)
    tissue[1] = min(tissue[1], tissue[0] / 3)
    return tissue


def _drawn_on(image: Array, levels: Array, tissues: Array) -> Array:
    return np.stack([np.interp(image, levels, values) for values in tissues.T], dtype=np.float32)


@cache
def _blur(side: int, sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), sigma, 0))


def _fields(shape: tuple[int, ...], sigma: float, deviations: Array, rng: np.random.Generator) -> Array:
    """Blurred noise, for each map."""
    fields = _blur(shape[1], sigma) @ rng.standard_normal(shape, np.float32) @ _blur(shape[2], sigma).T
    return np.asarray(fields * (deviations / fields.std((1, 2))).astype(np.float32)[:, None, None])


def _add_lesion(maps: Array, lesions: Array, rng: np.random.Generator) -> None:
    radii, power = rng.uniform(0.9, 3.5) * rng.uniform(0.75, 1.3, 2), 6 if rng.random() < 1 / 3 else 2
    centre, sharpness = (rng.random(2) * lesions.shape).tolist(), 50 if rng.random() < 0.5 else 2
    around = [slice(max(0, int(at) - _LESION_REACH), int(at) + _LESION_REACH + 1) for at in centre]
    down, across = (
        ((np.arange(side)[part] - at) / radius) ** power
        for side, part, at, radius in zip(lesions.shape, around, centre, radii, strict=True)
    )
    share = ((1 - (down[:, None] + across) ** (1 / power)) * sharpness + 0.5).clip(0, 1)
    if rng.random() < 0.7:
        factors = np.exp((0.1, 0.2, 0) + rng.standard_normal(3) * (0.3, 0.35, 0.1))
        tissue = maps[:, int(centre[0]), int(centre[1])] * factors
    else:
        tissue = _any_tissue(rng)
    maps[:, *around] += share * (tissue[:, None, None] - maps[:, *around])
    lesions[*around] |= share > 0.5


def random_case(patch: Array, rng: np.random.Generator) -> Simulated:
    """Each map also varies by itself, so that a network cannot take one for a function of the others."""
    image = ndimage.gaussian_filter(patch, rng.uniform(0.3, 1.1))
    if rng.random() < 0.6:
        tissues = (_BRAIN * rng.lognormal(0, (0.2, 0.2, 0.06), (3, 3)))[:: -1 if rng.random() < 1 / 3 else 1]
    else:
        tissues = np.array([_any_tissue(rng) for _ in range(rng.integers(3, 6))])
    shares = (np.arange(len(tissues)) + rng.uniform(0.05, 0.95, len(tissues))) / len(tissues)
    levels = np.sort(image[image >= min(_AIR, image.max())])
    maps = _drawn_on(image, levels[(shares**1.3 * len(levels)).astype(int)] + 0.05 * shares, tissues)
    broad, fine = rng.uniform(0, 0.06, 3), rng.uniform(0, 0.18, 3) ** 2
    maps *= np.exp(_fields(maps.shape, 6, broad, rng) + _fields(maps.shape, 1.2, fine, rng))
    lesions = np.zeros(image.shape, bool)
    for _ in range(rng.integers(1 + image.size // 400)):
        _add_lesion(maps, lesions, rng)
    maps[2] *= rng.uniform(0.6, 1.7) * (np.clip(image / _AIR / 2, 0, 1) if rng.random() < 0.7 else 1)
    triple = Triple([0, 1, 2], log_uniform(RECOVERIES.T, rng), log_uniform(ECHOES.T, rng))
    return _scanned(maps, lesions, triple, log_uniform(NOISES, rng) * rng.uniform(0.8, 1.25, 3), rng)


def standard_case(slices: Array) -> Simulated:
    """Brain tissue by brightness, lesions of 3 by 3 pixels, a usual scheme, and noise of 1% of water's density."""
    rng, image = np.random.default_rng(0), ndimage.gaussian_filter(slices, (0, 0.6, 0.6))
    inside = image >= min(2 * _AIR, image.max())
    maps, centres = _drawn_on(image, np.quantile(image[inside], (0.08, 0.35, 0.8)), _BRAIN), np.zeros(image.shape, bool)
    centres.flat[rng.choice(np.flatnonzero(inside), _TEST_LESIONS)] = True
    lesions = ndimage.binary_dilation(centres, np.ones((1, 3, 3))) & inside
    maps[:, lesions] = np.array(_TEST_LESION)[:, None]
    maps[2] *= np.clip(image / _AIR / 2, 0, 1)
    return _scanned(maps, lesions, _TEST_PROTOCOL, np.full(3, _TEST_NOISE), rng)
