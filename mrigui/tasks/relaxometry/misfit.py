"""What maps leave unexplained, and whether that is more than noise. Needs no torch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from mrigui.engine.events import Doubt, Notice
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.relaxometry.scheme import LIMITS, Scheme
from mrigui.tasks.relaxometry.series import Maps

_SLICES_JUDGED = 8
_PATCH = (5, 5, 1, 1)
_MAD_OF_NORMAL = 0.6745
_LEAST_VOXELS = 10
_TOLERATED_SHARE = 0.04
"""Real pulses and real tissue follow no signal equation exactly, so an image may be off by this share of the signal."""
_TOLERATED_NOISES = 2.5
"""Where a magnitude has no signal left, its mean is 1.9 times its own deviation."""
_TOLERATED_STIMULATED = 0.2
"""Stimulated echoes put a train's first two echoes off by about 10% on real scanners."""
_SHORTEST_TRAIN = 4
_NEAR_A_LIMIT = 1.01
_TOLERATED_AT_LIMIT = 0.5
_ADVICE = "Check the scans' parameters and gains, and whether the patient moved."


def _errors(maps: Maps, plane: Region, inside: Array) -> Array:
    """Subtract the measured signal from the predicted one, as (voxel, image), for the marked voxels of a plane."""
    series = maps.series
    values = {**maps.values} if series.b1 is None else {**maps.values, "B1": series.b1}
    times = {name: seconds.astype(np.float32) for name, seconds in series.scheme.times.items()}
    tissues = {name: whole[plane][inside][:, None] for name, whole in values.items()}
    return np.asarray(tissues["PD"] * series.scheme.signal(tissues, times) - series.read(plane)[inside])


def _plane(index: int) -> Region:
    return slice(None), slice(None), slice(index, index + 1)


def residual_of(maps: Maps, tissue: Array) -> Array:
    """Find what the maps leave unexplained: the root mean square over the images, in their units."""
    residual = np.zeros(tissue.shape, np.float32, "F")
    for index in range(tissue.shape[2]):
        inside = tissue[_plane(index)]
        errors = _errors(maps, _plane(index), inside)
        residual[_plane(index)][inside] = np.sqrt(np.nanmean(errors**2, 1))
    return residual


class _Split(NamedTuple):
    """The errors of some voxels of tissue, in two parts of shape (voxel, image)."""

    shared: Array
    """What a voxel has in common with its neighbours. Noise averages out of this, and a wrong model does not."""
    own: Array
    brightest: Array
    """(voxel,): its largest signal."""


def _split_errors(maps: Maps, tissue: Array, index: int) -> _Split:
    plane = _plane(index)
    inside = tissue[plane] & maps.series.plain_tissue(plane)
    errors = np.full((*inside.shape, len(maps.series.images)), np.nan, np.float32)
    errors[inside] = _errors(maps, plane, inside)
    known = scipy.ndimage.uniform_filter(np.isfinite(errors).astype(np.float32), _PATCH)
    shared = scipy.ndimage.uniform_filter(np.nan_to_num(errors), _PATCH)[inside] / np.maximum(known[inside], 1e-3)
    brightest = np.nanmax(np.abs(maps.series.read(plane)[inside]), 1)
    return _Split(shared, np.nan_to_num(errors[inside] - shared), brightest)


def remarks_on_fit(maps: Maps, tissue: Array) -> Iterator[Notice]:
    """Say so if, in most of the tissue, the maps do not explain an image or lie at the end of their range."""
    slices = np.flatnonzero(tissue.any(axis=(0, 1)))
    if not slices.size:
        return
    judged = np.unique(np.quantile(slices, np.linspace(0, 1, _SLICES_JUDGED), method="nearest")).astype(int)
    splits = [_split_errors(maps, tissue, int(index)) for index in judged]
    shared, own, brightest = (np.concatenate(arrays) for arrays in zip(*splits, strict=True))
    if len(brightest) < _LEAST_VOXELS:
        return
    scheme = maps.series.scheme
    noise = np.median(np.abs(own), 0).max() / _MAD_OF_NORMAL
    shares = np.median(np.abs(shared) / brightest[:, None], 0)
    is_off = (shares > _TOLERATED_SHARE) & (np.median(np.abs(shared), 0) > _TOLERATED_NOISES * noise)
    stimulated = _stimulated_echoes(scheme, np.median(shared / brightest[:, None], 0))
    if is_off[stimulated].any():
        is_off &= shares > shares[stimulated[0]] / 2  # they also pull the decay away from the later echoes
        is_off[stimulated] = False
        yield Notice(
            f"The first echo is {shares[stimulated[0]]:.0%} below the fitted decay, as is usual with stimulated "
            "echoes, which make T2 read high. To leave it out, untick it under Scan parameters, or give it use=no."
        )
    if is_off.any():
        worst = int(np.where(is_off, shares, 0).argmax())
        yield Doubt(
            f"The {scheme.family} equation does not explain the scans, so the maps may be wrong: "
            f"{scheme.images[worst].name} is off by {shares[worst]:.0%} of the signal, far more than noise. {_ADVICE}"
        )
        return
    plain = tissue[:, :, judged] & np.concatenate([maps.series.plain_tissue(_plane(index)) for index in judged], 2)
    for name in ("T1", "T2"):
        if name in maps.values and _share_at_limits(maps.values[name][:, :, judged][plain], name) > _TOLERATED_AT_LIMIT:
            yield Doubt(f"In most of the tissue, {name} is at the end of the range that is searched. {_ADVICE}")


def _stimulated_echoes(scheme: Scheme, errors: Array) -> list[int]:
    """Find the first two echoes of a train, if their errors are those that stimulated echoes cause.

    Every echo but the first gains from them, so the fitted decay passes above the first and below the second.
    `errors` has each image's predicted signal less its measured one, as a share of the largest.
    """
    if scheme.unknowns != ("T2",) or len(errors) < _SHORTEST_TRAIN:
        return []
    order = np.argsort(scheme.times["TE"])
    echoes = scheme.times["TE"][order]
    is_train = np.allclose(echoes / echoes[0], np.arange(1, len(echoes) + 1), rtol=0.05)
    first, second = order[:2].tolist()
    is_usual = -_TOLERATED_STIMULATED < errors[second] < 0 < errors[first] < _TOLERATED_STIMULATED
    return [first, second] if is_train and is_usual else []


def _share_at_limits(times: Array, name: str) -> float:
    shortest, longest = LIMITS[name]
    return float(np.mean((times < shortest * _NEAR_A_LIMIT) | (times > longest / _NEAR_A_LIMIT)))
