"""A case's scans on one grid, and the maps that explain them. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from mrigui.errors import UserError
from mrigui.physics import signals
from mrigui.scans.case import Case
from mrigui.scans.intensity import peak_of
from mrigui.scans.labels import structures
from mrigui.scans.resampling import onto_grid
from mrigui.scans.volume import Array, Volume
from mrigui.tasks.relaxometry.parameters import b1_map
from mrigui.tasks.relaxometry.protocol import Family, Protocol

_CLIPPED = 4095
_CURVE_POINTS = 200
_NOISES_IN_AIR, _BRIGHTEST_AIR = 3, 0.2
_SHOWN_PER_STORED = {"T1": 1000, "T2": 1000, "PD": 1}
_B1_IN_PERCENT_ABOVE = 10


@dataclass(frozen=True)
class Series:
    protocol: Protocol
    grid: Volume
    scans: Array
    """(x, y, z, scan), each divided by its gain. NaN where a sample is unknown or clipped, or a scan does not reach."""
    b1: Array | None = None

    @classmethod
    def of(cls, case: Case, protocol: Protocol, align: bool) -> "Series":
        """On the grid of the first of the case's scans that is used."""
        used = [volume for volume in case.volumes if any(row.volume is volume for row in protocol.rows)]
        grid, affines = used[0], {volume: volume.affine for volume in used}
        if align:
            from mrigui.scans.registration import aligned_affine

            affines |= {volume: aligned_affine(volume, grid) for volume in used[1:]}
        scans = np.empty((*grid.shape, len(protocol.rows)), np.float32)
        for index, row in enumerate(protocol.rows):
            voxels = row.volume.frame(row.frame).astype(np.float32)
            voxels[~np.isfinite(voxels) | ((voxels == _CLIPPED) & (np.fmax.reduce(voxels, None) == _CLIPPED))] = np.nan
            scans[..., index] = _on(
                grid, replace(row.volume, voxels=voxels, affine=affines[row.volume])
            ) / row.values.get("gain", 1)
        field = b1_map(case) if protocol.family is Family.FLIP else None
        b1 = _on(grid, field) / (100 if peak_of(field.voxels) > _B1_IN_PERCENT_ABOVE else 1) if field else None
        return cls(protocol, replace(grid, voxels=grid.frame(0)), scans, b1)

    def tissue(self, threshold: float, noise: float) -> Array:
        """Voxels above this share of the peak, whose surroundings also stand out of the noise."""
        brightest = np.nan_to_num(np.fmax.reduce(np.abs(self.scans), axis=-1))
        least = threshold * (peak := peak_of(brightest))
        around = threshold and max(least, min(_NOISES_IN_AIR * noise, _BRIGHTEST_AIR * peak))
        known = np.isfinite(self.scans).sum(-1) > len(self.protocol.unknowns)
        lit = True if self.b1 is None else self.b1 > 0
        return np.asarray(known & lit & (brightest > least) & (ndimage.uniform_filter(brightest, 3) >= around))


def _on(grid: Volume, volume: Volume) -> Array:
    voxels = np.asarray(volume.voxels, np.float32)
    if volume.same_grid(grid):
        return voxels
    if not (volume.oriented and grid.oriented):
        raise UserError(f"{volume.name} and {grid.name} are on different grids, and one gives no place in the world.")
    known = onto_grid(np.isfinite(voxels).astype(np.float32), volume.affine, grid)
    if not (known > 0.5).any():
        raise UserError(f"{volume.name} does not overlap {grid.name}.")
    return np.where(
        known > 0.499, onto_grid(np.nan_to_num(voxels), volume.affine, grid) / np.maximum(known, 0.499), np.nan
    )


@dataclass(frozen=True)
class Curves:
    """One voxel's signal against the parameter that was varied, in ms or degrees."""

    parameter: str
    points: tuple[Array, Array]
    fitted: list[tuple[Array, Array]]


@dataclass(frozen=True)
class RegionValues:
    value: int
    name: str
    voxels: int
    statistics: list[tuple[float, float]]
    """Each map's mean and deviation."""


@dataclass(frozen=True, eq=False)
class Maps:
    series: Series
    values: Mapping[str, Array]
    """`PD` and the protocol's unknowns. They are 0 in air."""

    def curves(self, index: tuple[int, ...]) -> Curves:
        """One fitted curve for each setting of the other parameters."""
        protocol, tissue = self.series.protocol, {name: float(values[index]) for name, values in self.values.items()}
        tissue |= {} if self.series.b1 is None else {"B1": float(self.series.b1[index])}
        varied, fitted = protocol.times[protocol.varied], []
        unit, dense = (
            np.degrees(1) if protocol.varied == "flip" else 1000,
            np.linspace(0, 1.1 * varied.max(), _CURVE_POINTS),
        )
        others = {name: values for name, values in protocol.times.items() if name != protocol.varied}
        for setting in set(zip(*others.values(), strict=True)) if tissue["PD"] > 0 else ():
            times = dict(zip(others, setting, strict=True)) | {protocol.varied: dense}
            fitted.append((unit * dense, tissue["PD"] * protocol.signal(tissue, times)))
        return Curves(protocol.varied, (unit * varied, self.series.scans[index]), fitted)

    @property
    def titles(self) -> list[str]:
        return [name if name == "PD" else f"{name} (ms)" for name in self.values if name in _SHOWN_PER_STORED]

    def regions(self, labels: Volume) -> list[RegionValues]:
        """Air is left out."""
        grid, found = self.series.grid, []
        for structure in structures(labels):
            places = np.rint(grid.to_index(labels.to_world(np.argwhere(labels.voxels == structure.value)))).astype(int)
            inside = tuple(places[((places >= 0) & (places < grid.shape)).all(axis=1)].T)
            mapped = self.values["PD"][inside] > 0
            if mapped.any():
                shown = (
                    _SHOWN_PER_STORED[name] * each[inside][mapped]
                    for name, each in self.values.items()
                    if name in _SHOWN_PER_STORED
                )
                statistics = [(float(each.mean()), float(each.std())) for each in shown]
                found.append(RegionValues(structure.value, structure.name, int(mapped.sum()), statistics))
        return found

    def table(self, labels: Volume) -> list[list[object]]:
        heading: list[object] = [
            "region",
            "voxels",
            *(f"{title} {part}" for title in self.titles for part in ("mean", "SD")),
        ]
        rows = (
            [each.name, each.voxels, *(float(f"{value:.4g}") for pair in each.statistics for value in pair)]
            for each in self.regions(labels)
        )
        return [heading, *rows]

    @property
    def can_synthesise(self) -> bool:
        return {"T1", "T2"} <= self.values.keys()

    def synthesised(self, repetition: float, echo: float, inversion: float, where: tuple[slice, ...] = ()) -> Array:
        """A spin echo, after an inversion unless that time is 0."""
        t1, t2 = (np.maximum(self.values[name][where], 1e-6) for name in ("T1", "T2"))
        recovered = (
            signals.inversion_recovery(t1, repetition, inversion) if inversion else 1 - signals.decay(repetition, t1)
        )
        return np.asarray(self.values["PD"][where] * recovered * signals.decay(echo, t2), np.float32)
