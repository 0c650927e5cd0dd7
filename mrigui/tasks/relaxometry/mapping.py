"""From three spin echoes to a network's inputs, and from its output to maps.

The scans are (3, ..., row, column), in the order T1-, PD- and T2-weighted, and are scaled so that the PD-weighted one
peaks near 1. The maps have the same shape, in the order of `NAMES`. A network works on their logs: the logarithms of
the maps over their usual values.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.hardware.devices import constant
from mrigui.networks.mappers import HierarchyFlow, LocalMapper
from mrigui.physics import signals
from mrigui.physics.noise import estimate_sigma
from mrigui.scans.voxels import Array

Mapper = LocalMapper | HierarchyFlow
NAMES = ("T1", "T2", "PD")
LARGEST = (3.5, 0.45, np.inf)
"""The largest value that a network gives to each map."""
PD_WEIGHTED = 1
T2_WEIGHTED = 2
"""The places of those two among the three scans."""
GUIDES = 3
CONDITIONS = 9
"""Each scan's recovery time, echo time and noise level."""

_USUAL_T1 = 1.0
_USUAL_T2 = 0.09
_USUAL_MAPS = (_USUAL_T1, _USUAL_T2, 1.0)
_USUAL_RECOVERIES = (0.55, 3.3, 4.2)
_USUAL_ECHOES = (0.012, 0.015, 0.095)
_USUAL_NOISE = 0.015
_LEAST_NOISE = 1e-3
_FAINTEST = 0.004
"""Smaller values are raised to this before their logarithm is taken."""
_T1_GRID = np.geomspace(0.08, 5.0, 96)
_T2_RATE_LIMITS = (1.5, 70)
_LOG_DENSITY_LIMITS = (-4, 2)
_LOG_LIMITS = (-6, 3)


@dataclass(frozen=True)
class Triple:
    """The T1-, the PD- and the T2-weighted one of a scheme's images, in that order."""

    places: list[int]
    """Where they are among the scheme's images."""
    recovery: Array
    """TR less any echo train, in seconds."""
    echo: Array

    @classmethod
    def of(cls, times: Mapping[str, Array]) -> "Triple":
        """Pick the three images that differ most: a short TR and TE, the longest TE, and a long TR with a short TE."""
        recovery = times["TR"]
        echo = times["TE"]
        t1_weighted = _best_place(-np.log(recovery) - 5 * echo, taken=[])
        t2_weighted = _best_place(echo + 1e-3 * recovery, taken=[t1_weighted])
        pd_weighted = _best_place(np.log(recovery) - 30 * echo, taken=[t1_weighted, t2_weighted])
        places = [t1_weighted, pd_weighted, t2_weighted]
        return cls(places, recovery[places], echo[places])


def _best_place(suitability: Array, taken: list[int]) -> int:
    return next(int(place) for place in np.argsort(-suitability) if place not in taken)


def voxelwise(scans: Array, triple: Triple) -> Array:
    """Solve each voxel's three equations exactly, and return the maps' logs.

        log S = log PD − TE / T2 + log(1 − exp(−recovery / T1))

    One combination of the three depends on T1 alone. With T1 known, they are linear in log PD and 1 / T2.
    """
    log_signals = np.log(np.maximum(scans, _FAINTEST)).reshape(3, -1)
    t1 = _t1_of(log_signals, triple)
    log_recovered = np.log(1 - np.exp(-triple.recovery[:, None].astype(np.float32) / t1))
    design = np.stack([np.ones(3), -triple.echo], 1)
    least_squares = np.linalg.solve(design.T @ design, design.T).astype(np.float32)
    log_density, t2_rate = least_squares @ (log_signals - log_recovered)
    logs = [
        np.log(t1 / _USUAL_T1),
        -np.log(np.clip(t2_rate, *_T2_RATE_LIMITS) * _USUAL_T2),
        np.clip(log_density, *_LOG_DENSITY_LIMITS),
    ]
    return np.stack(logs, dtype=np.float32).reshape(scans.shape)


def _t1_of(log_signals: Array, triple: Triple) -> Array:
    """Look T1 up in a table of the one combination of (3, voxel) log signals in which PD and T2 cancel."""
    weights = triple.echo[[1, 2, 0]] - triple.echo[[2, 0, 1]]
    table = weights @ np.log1p(-np.exp(-triple.recovery[:, None] / _T1_GRID))
    sign = np.sign(table[-1] - table[0])
    rising_table = np.maximum.accumulate(sign * table)  # np.interp needs one that never falls
    t1: Array = np.interp(sign * weights @ log_signals, rising_table, _T1_GRID)
    return t1.astype(np.float32)


def inputs_of(scans: Array, triple: Triple, noise: Array) -> dict[str, Array]:
    """Prepare a network's inputs, each near 0 for a usual case. `noise` holds the three scans' deviations.

    `start` is the voxel-wise solution, `guides` the scans with their range compressed, and `conditions` has shape (9,).
    """
    conditions = (
        np.log(triple.recovery / _USUAL_RECOVERIES),
        np.log(triple.echo / _USUAL_ECHOES),
        np.log(np.maximum(noise, _LEAST_NOISE) / _USUAL_NOISE) / 2,
    )
    return {
        "start": voxelwise(scans, triple),
        "guides": np.arcsinh(4 * scans) - 1.3,
        "conditions": 2 * np.concatenate(conditions, dtype=np.float32),
    }


def noise_of(scans: Array) -> Array:
    """Estimate the standard deviation of the noise in each of (scan, slice, row, column)."""
    return np.array([estimate_sigma(torch.from_numpy(np.ascontiguousarray(scan, np.float32))) for scan in scans])


def maps_of(logs: Tensor) -> Tensor:
    """Turn (batch, 3, row, column) of logs into maps: times in seconds, and PD on the scans' scale."""
    return logs.clamp(*_LOG_LIMITS).exp() * constant(_USUAL_MAPS, logs)[:, None, None]


def logs_of(maps: Array) -> Array:
    """Turn (3, ...) of maps into the logs that a network should give."""
    usual = along_first_axis(np.array(_USUAL_MAPS), maps.ndim)
    return np.asarray(np.log(np.maximum(maps, _FAINTEST) / usual), np.float32)


def along_first_axis(values: Array, axes: int) -> Array:
    """Shape one value for each scan or map so that it broadcasts against an array of so many axes."""
    return values.reshape(-1, *[1] * (axes - 1))


def resynthesised(maps: Tensor, recovery: Tensor, echo: Tensor) -> Tensor:
    """Compute the three scans that the maps would give. Both are (batch, 3, row, column), and the times (batch, 3)."""
    t1, t2, density = maps.split(1, 1)
    scans: Tensor = density * signals.spin_echo(t1, t2, recovery[..., None, None], echo[..., None, None])
    return scans
