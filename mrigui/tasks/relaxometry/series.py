"""A case's scans on one grid, and the maps that explain them. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from mrigui.engine.parameter_maps import Line, ParameterMaps, RegionValues, SignalCurves, Spread
from mrigui.errors import UserError
from mrigui.physics import signals
from mrigui.scans.case import Case
from mrigui.scans.geometry.resampling import onto_grid
from mrigui.scans.intensity import even_grid, peak_of, slab_regions, slabs
from mrigui.scans.measures.structures import structures
from mrigui.scans.parameters import FrameParameters, b1_map
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region, widened, within
from mrigui.tasks.relaxometry.scheme import Family, Scheme

_CLIPPED = 4095
_CURVE_POINTS = 200
_NOISES_IN_AIR, _BRIGHTEST_AIR = 3, 0.2
_SHOWN_PER_STORED = {"T1": 1000, "T2": 1000, "PD": 1}
_B1_IN_PERCENT_ABOVE = 10


@dataclass(frozen=True)
class _Scan:
    voxels: Array
    gain: float
    is_clipped: bool = False

    @classmethod
    def of(cls, row: FrameParameters, affine: Array, grid: Volume) -> "_Scan":
        """Only a scan on another grid is copied."""
        voxels, gain = row.volume.frame(row.frame), row.values.get("gain", 1)
        scan = cls(voxels, gain, max(slab.max() for _, slab in slabs(voxels)) == _CLIPPED)
        moved = replace(row.volume, affine=affine)
        return scan if moved.same_grid(grid) else cls(_on(grid, replace(moved, voxels=scan.read(()))), 1)

    def read(self, region: Region) -> Array:
        values = self.voxels[region].astype(np.float32)
        values[~np.isfinite(values) | ((values == _CLIPPED) & self.is_clipped)] = np.nan
        return values / np.float32(self.gain)


@dataclass(frozen=True)
class Series:
    scheme: Scheme
    grid: Volume
    scans: tuple[_Scan, ...]
    """They read as divided by their gain, and NaN where a sample is unknown or clipped, or a scan does not reach."""
    b1: Array | None = None

    @classmethod
    def of(cls, case: Case, scheme: Scheme, align: bool) -> "Series":
        """On the grid of the first of the case's scans that is used."""
        used = [volume for volume in case.volumes if any(row.volume is volume for row in scheme.rows)]
        grid, affines = used[0], {volume: volume.affine for volume in used}
        if align:
            from mrigui.scans.geometry.registration import aligned_affine

            affines |= {volume: aligned_affine(volume, grid) for volume in used[1:]}
        scans = tuple(_Scan.of(row, affines[row.volume], grid) for row in scheme.rows)
        field = b1_map(case) if scheme.family is Family.FLIP else None
        b1 = _on(grid, field) / (100 if peak_of(field.voxels) > _B1_IN_PERCENT_ABOVE else 1) if field else None
        return cls(scheme, replace(grid, voxels=grid.frame(0)), scans, b1)

    def read(self, region: Region) -> Array:
        """As (x, y, z, scan)."""
        return np.stack([scan.read(region) for scan in self.scans], -1)

    @cached_property
    def peak(self) -> float:
        return peak_of(self._brightest(even_grid(self.grid.shape))[0])

    def tissue(self, threshold: float, noise: float) -> Array:
        """Voxels above this share of the peak, whose surroundings also stand out of the noise."""
        shape, least = self.grid.shape, threshold * self.peak
        faintest = threshold and max(least, min(_NOISES_IN_AIR * noise, _BRIGHTEST_AIR * self.peak))
        tissue = np.empty(shape, bool, "F")
        for region in slab_regions(shape, 2):
            brightest, known = self._brightest(around := widened(region, shape))
            found = (known > len(self.scheme.unknowns)) & (brightest > least)
            found &= scipy.ndimage.uniform_filter(brightest, 3) >= faintest
            tissue[region] = found[within(region, around)] & (self.b1 is None or self.b1[region] > 0)
        return tissue

    def _brightest(self, region: Region) -> tuple[Array, Array]:
        """Each voxel's largest magnitude, and in how many scans it is known."""
        brightest = np.zeros_like(self.grid.voxels[region], np.float32)
        known = np.zeros_like(brightest)
        for values in (scan.read(region) for scan in self.scans):
            np.fmax(brightest, np.abs(values), out=brightest)
            known += np.isfinite(values)
        return brightest, known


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


@dataclass(frozen=True, eq=False)
class Maps(ParameterMaps):
    series: Series
    values: Mapping[str, Array]
    """`PD` and the scheme's unknowns. They are 0 in air."""

    def curves(self, index: tuple[int, ...]) -> SignalCurves:
        """One fitted curve for each setting of the other parameters."""
        scheme, tissue = self.series.scheme, {name: float(values[index]) for name, values in self.values.items()}
        tissue |= {} if self.series.b1 is None else {"B1": float(self.series.b1[index])}
        varied, fitted = scheme.times[scheme.varied], []
        unit, dense = (
            np.degrees(1) if scheme.varied == "flip" else 1000,
            np.linspace(0, 1.1 * varied.max(), _CURVE_POINTS),
        )
        others = {name: values for name, values in scheme.times.items() if name != scheme.varied}
        for setting in set(zip(*others.values(), strict=True)) if tissue["PD"] > 0 else ():
            times = dict(zip(others, setting, strict=True)) | {scheme.varied: dense}
            fitted.append(Line(unit * dense, tissue["PD"] * scheme.signal(tissue, times)))
        measured = self.series.read(tuple(slice(at, at + 1) for at in index)).ravel()
        title = "Flip angle (°)" if scheme.varied == "flip" else f"{scheme.varied} (ms)"
        return SignalCurves(title, Line(unit * varied, measured), fitted)

    @property
    def grid(self) -> Volume:
        return self.series.grid

    def values_at(self, index: tuple[int, ...]) -> dict[str, float]:
        if not self.values["PD"][index]:
            return {}
        shown = [
            _SHOWN_PER_STORED[name] * float(self.values[name][index])
            for name in self.values
            if name in _SHOWN_PER_STORED
        ]
        return dict(zip(self.titles, shown, strict=True))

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
                statistics = [Spread(float(each.mean()), float(each.std())) for each in shown]
                found.append(RegionValues(structure.value, structure.name, int(mapped.sum()), statistics))
        return found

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
