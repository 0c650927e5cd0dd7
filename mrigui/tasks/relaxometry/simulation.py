"""Maps drawn on the anatomy of any scan, and the spin echoes that they would give. Arrays end in (row, column)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from mrigui.physics.signals import spin_echo
from mrigui.scans.volume import Array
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
_AIR = 0.08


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
    return Simulated(maps, lesions, triple, clean, np.hypot(clean + real, imaginary), noise)


def _log_uniform(limits: Array | Sequence[float], rng: np.random.Generator) -> Array:
    return np.asarray(np.exp(rng.uniform(*np.log(limits))))


def _any_tissue(rng: np.random.Generator) -> Array:
    tissue = _log_uniform(_ANY_TISSUE, rng)
    tissue[1] = min(tissue[1], tissue[0] / 3)
    return tissue


def _drawn_on(image: Array, levels: Array, tissues: Array) -> Array:
    return np.stack([np.interp(image, levels, values) for values in tissues.T])


@cache
def _blur(side: int, sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter1d(np.eye(side), sigma, 0))


def _field(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Array:
    field = _blur(shape[0], sigma) @ rng.standard_normal(shape) @ _blur(shape[1], sigma).T
    return np.asarray(field / field.std())


def random_case(patch: Array, rng: np.random.Generator) -> Simulated:
    """Each map also varies by itself, so that a network cannot take one for a function of the others."""
    image = ndimage.gaussian_filter(patch, rng.uniform(0.3, 1.1))
    if rng.random() < 0.6:
        tissues = (_BRAIN * rng.lognormal(0, (0.2, 0.2, 0.06), (3, 3)))[:: rng.choice([1, 1, -1])]
    else:
        tissues = np.array([_any_tissue(rng) for _ in range(rng.integers(3, 6))])
    shares = (np.arange(len(tissues)) + rng.uniform(0.05, 0.95, len(tissues))) / len(tissues)
    maps = _drawn_on(image, np.quantile(image[image >= min(_AIR, image.max())], shares**1.3) + 0.05 * shares, tissues)
    for values in maps:
        values *= np.exp(
            rng.uniform(0, 0.06) * _field(image.shape, 6, rng)
            + rng.uniform(0, 0.18) ** 2 * _field(image.shape, 1.2, rng)
        )
    lesions, places = np.zeros(image.shape, bool), np.indices(image.shape)
    for _ in range(rng.integers(1 + image.size // 400)):
        radii, power = rng.uniform(0.9, 3.5) * rng.uniform(0.75, 1.3, 2), rng.choice([2, 2, 6])
        distance = np.linalg.norm((places.T - rng.uniform(0, image.shape)) / radii, power, axis=-1).T
        share = np.clip((1 - distance) * rng.choice([2, 50]) + 0.5, 0, 1)
        other = maps[:, *np.unravel_index(distance.argmin(), distance.shape)] * rng.lognormal(
            (0.1, 0.2, 0), (0.3, 0.35, 0.1)
        )
        maps += share * ((other if rng.random() < 0.7 else _any_tissue(rng))[:, None, None] - maps)
        lesions |= share > 0.5
    maps[2] *= rng.uniform(0.6, 1.7) * (np.clip(image / _AIR / 2, 0, 1) if rng.random() < 0.7 else 1)
    triple = Triple([0, 1, 2], _log_uniform(RECOVERIES.T, rng), _log_uniform(ECHOES.T, rng))
    return _scanned(maps, lesions, triple, _log_uniform(NOISES, rng) * rng.uniform(0.8, 1.25, 3), rng)


def standard_case(slices: Array) -> Simulated:
    """Brain tissue by brightness, lesions of 3 by 3 pixels, a usual protocol, and noise of 1% of water's density."""
    rng, image = np.random.default_rng(0), ndimage.gaussian_filter(slices, (0, 0.6, 0.6))
    inside = image >= min(2 * _AIR, image.max())
    maps, centres = _drawn_on(image, np.quantile(image[inside], (0.08, 0.35, 0.8)), _BRAIN), np.zeros(image.shape, bool)
    centres.flat[rng.choice(np.flatnonzero(inside), _TEST_LESIONS)] = True
    lesions = ndimage.binary_dilation(centres, np.ones((1, 3, 3))) & inside
    maps[:, lesions] = np.array(_TEST_LESION)[:, None]
    maps[2] *= np.clip(image / _AIR / 2, 0, 1)
    return _scanned(maps, lesions, _TEST_PROTOCOL, np.full(3, _TEST_NOISE), rng)
