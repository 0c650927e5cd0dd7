"""From spin echoes to a network's inputs, and from its output to maps. Slices are (scan, ..., row, column)."""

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
GUIDES, CONDITIONS = 3, 9
LARGEST = (3.5, 0.45, np.inf)
_USUAL = (1.0, 0.09, 1.0)
_T1_GRID = np.geomspace(0.08, 5.0, 96)
_FAINTEST = 0.004


@dataclass(frozen=True)
class Triple:
    """Which scans are the T1-, the PD- and the T2-weighted one, and their times."""

    places: list[int]
    recovery: Array
    echo: Array

    @classmethod
    def of(cls, times: Mapping[str, Array]) -> "Triple":
        """Of more scans, the three that differ most."""
        recovery, echo, places = times["TR"], times["TE"], list[int]()
        for suitability in (-np.log(recovery) - 5 * echo, echo + 1e-3 * recovery, np.log(recovery) - 30 * echo):
            places.append(next(int(place) for place in np.argsort(-suitability) if place not in places))
        places = [places[0], places[2], places[1]]
        return cls(places, recovery[places], echo[places])


def voxelwise(scans: Array, triple: Triple) -> Array:
    """The exact solution, as logarithms of the maps over their usual values.

    One combination of the three log signals depends on T1 alone, and the rest is then linear.
    """
    logs, design = np.log(np.maximum(scans, _FAINTEST)).reshape(3, -1), np.stack([np.ones(3), -triple.echo], 1)
    free = triple.echo[[1, 2, 0]] - triple.echo[[2, 0, 1]]
    table = free @ np.log1p(-np.exp(-triple.recovery[:, None] / _T1_GRID))
    sign = np.sign(table[-1] - table[0])
    t1 = np.interp(sign * free @ logs, np.maximum.accumulate(sign * table), _T1_GRID).astype(np.float32)
    recovered = np.log(1 - np.exp(-triple.recovery[:, None].astype(np.float32) / t1))
    density, rate = np.linalg.solve(design.T @ design, design.T).astype(np.float32) @ (logs - recovered)
    maps = np.log(t1 / _USUAL[0]), -np.log(np.clip(rate, 1.5, 70) * _USUAL[1]), np.clip(density, -4, 2)
    return np.stack(maps, dtype=np.float32).reshape(scans.shape)


def inputs_of(scans: Array, triple: Triple, noise: Array) -> dict[str, Array]:
    """`scans` are scaled so that the PD-weighted one peaks near 1, and `noise` has their three deviations."""
    conditions = (
        np.log(triple.recovery / (0.55, 3.3, 4.2)),
        np.log(triple.echo / (0.012, 0.015, 0.095)),
        np.log(np.maximum(noise, 1e-3) / 0.015) / 2,
    )
    guides = np.arcsinh(4 * scans) - 1.3
    return {
        "start": voxelwise(scans, triple),
        "guides": guides,
        "conditions": 2 * np.concatenate(conditions, dtype=np.float32),
    }


def noise_of(scans: Array) -> Array:
    return np.array([estimate_sigma(torch.from_numpy(np.ascontiguousarray(scan, np.float32))) for scan in scans])


def maps_of(logs: Tensor) -> Tensor:
    """(batch, 3, row, column) in seconds, and on the scans' scale."""
    return logs.clamp(-6, 3).exp() * constant(_USUAL, logs)[:, None, None]


def logs_of(maps: Array) -> Array:
    return np.asarray(np.log(np.maximum(maps, _FAINTEST) / np.reshape(_USUAL, (3, *[1] * (maps.ndim - 1)))), np.float32)


def resynthesised(maps: Tensor, recovery: Tensor, echo: Tensor) -> Tensor:
    """The times are (batch, 3)."""
    t1, t2, density = maps.split(1, 1)
    scans: Tensor = density * signals.spin_echo(t1, t2, recovery[..., None, None], echo[..., None, None])
    return scans
