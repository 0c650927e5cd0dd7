"""A case's images on one grid, and the maps that explain them. Needs no torch."""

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
from mrigui.scans.parameters import FrameParameters
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region, widened, within
from mrigui.tasks.relaxometry.calibration import b1_unit, relative_scales
from mrigui.tasks.relaxometry.parts import Part
from mrigui.tasks.relaxometry.scheme import LIMITS, Family, Scheme

_CLIPPED = 4095
"""The largest value of 12 bits, at which scanners cut a signal off."""
_NOISES_IN_AIR = 3
"""Air is taken to reach this many deviations of the noise, but at most `_BRIGHTEST_AIR` of the peak."""
_BRIGHTEST_AIR = 0.2
_PLAINLY_TISSUE = 0.2
"""The share of the peak above which a voxel is surely not air."""
_PLAINLY_NEGATIVE = 0.1
_SIGNED_SHARE = 0.01
"""Images are signed if in so much of the tissue one is below zero by `_PLAINLY_NEGATIVE` of the voxel's brightest."""
_LEAST_KNOWN_SHARE = 0.499
"""A resampled voxel is known if half of its weight comes from known voxels, give or take rounding."""
_LEAST_SLAB_SLICES = 8
"""A slab is read with a slice on each side, which would be most of the work for a thin one."""
_CURVE_POINTS = 200
_CURVE_OVERSHOOT = 1.1
_EFFICIENCY_STEP = 1e-4
_SHOWN_PER_STORED = {"T1": 1000, "T2": 1000, "PD": 1}
_SHORTEST_TIME = 1e-6
"""Stands in for the relaxation times of air, which are 0 and cannot be divided by."""


@dataclass(frozen=True)
class _Image:
    """The voxels of one image on the series' grid."""

    voxels: Array
    gain: float
    is_clipped: bool = False

    @classmethod
    def of(cls, volume: Volume, gain: float, grid: Volume) -> "_Image":
        """Bring a 3D volume onto the grid. It is copied only if it lies on another."""
        largest = max(slab.max() for _, slab in slabs(volume.voxels))
        image = cls(volume.voxels, gain, is_clipped=largest == _CLIPPED)
        if volume.same_grid(grid):
            return image
        return cls(_resampled(replace(volume, voxels=image.read(())), grid), gain=1)

    def read(self, region: Region) -> Array:
        """Read a region, divided by the gain. A sample is NaN if it is unknown, clipped, or outside the scan."""
        values = self.voxels[region].astype(np.float32)
        values[~np.isfinite(values) | ((values == _CLIPPED) & self.is_clipped)] = np.nan
        return values / np.float32(self.gain)


@dataclass(frozen=True)
class Series:
    """The images of a scheme, in its order, on one grid."""

    scheme: Scheme
    grid: Volume
    images: tuple[_Image, ...]
    b1: Array | None = None
    """The true flip angle over the nominal one, where the scheme varies that angle and the case has a map of it."""

    @classmethod
    def of(cls, case: Case, scheme: Scheme, align: bool) -> "Series":
        """Gather the scheme's images on the grid of the first of the case's scans that it uses."""
        firsts = {image.volume: image.alone for image in reversed(scheme.images)}
        used = [volume for volume in case.volumes if volume in firsts]
        grid = firsts[used[0]]
        affines = {volume: volume.affine for volume in used}
        if align:
            from mrigui.scans.geometry.registration import aligned_affine

            affines |= {volume: aligned_affine(firsts[volume], grid) for volume in used[1:]}
        images = []
        for place, scale in enumerate(relative_scales(scheme.images)):
            image = scheme.images[place]
            placed = replace(image.alone, affine=affines[image.volume])
            if scheme.part is Part.COMPLEX:
                placed = replace(placed, voxels=_magnitude(image, scheme.imaginary[place]))
            images.append(_Image.of(placed, scale * image.values.get("gain", 1), grid))
        series = cls(scheme, grid, tuple(images))
        if scheme.family is Family.INVERSION and series._is_signed():
            return replace(series, scheme=replace(scheme, signed=True))
        if scheme.b1_maps:
            return replace(series, b1=series._b1_ratio(scheme.b1_maps[0]))
        return series

    def read(self, region: Region) -> Array:
        """Read a region of all the images, as (x, y, z, image)."""
        samples = np.stack([image.read(region) for image in self.images], -1)
        if self.scheme.signed:
            # A real part's sign depends on the voxel's phase, whereas the magnetisation always recovers upwards.
            inversions = self.scheme.times["TI"]
            samples[samples[..., inversions.argmax()] < samples[..., inversions.argmin()]] *= -1
        return samples

    def plain_tissue(self, region: Region) -> Array:
        """Mark the voxels of a region that are surely not air."""
        brightest, _ = self._brightest(region)
        return np.asarray(brightest > _PLAINLY_TISSUE * self.peak)

    def _is_signed(self) -> bool:
        """Whether the images have kept their sign. Many that have are not marked as real parts."""
        region = even_grid(self.grid.shape)
        samples = np.nan_to_num(self.read(region)[self.plain_tissue(region)])
        is_negative = samples.min(1) < -_PLAINLY_NEGATIVE * np.abs(samples).max(1)
        least_share = 0 if self.scheme.part is Part.REAL else _SIGNED_SHARE
        return bool(is_negative.sum() > least_share * len(samples))

    def _b1_ratio(self, b1_map: FrameParameters) -> Array:
        """Bring a B1 map onto the grid, as a ratio."""
        field = _resampled(b1_map.volume, self.grid)
        region = even_grid(self.grid.shape)
        return field / b1_unit(b1_map, field[region][self.plain_tissue(region)])

    @cached_property
    def peak(self) -> float:
        """The level of bright tissue, with each voxel at its brightest."""
        brightest, _ = self._brightest(even_grid(self.grid.shape))
        return peak_of(brightest)

    def tissue(self, threshold: float, noise: float) -> Array:
        """Mark the voxels to map: those above this share of the peak, whose surroundings also stand out of the noise.

        A voxel also needs a sample for each of its unknowns, and a flip angle above 0.
        """
        shape = self.grid.shape
        faintest_voxel = threshold * self.peak
        air = min(_NOISES_IN_AIR * noise, _BRIGHTEST_AIR * self.peak)
        faintest_surroundings = max(faintest_voxel, air) if threshold else 0
        tissue = np.empty(shape, bool, "F")
        for region in slab_regions(shape, 2, _LEAST_SLAB_SLICES):
            around = widened(region, shape)
            brightest, samples = self._brightest(around)
            mappable = (samples > len(self.scheme.unknowns)) & (brightest > faintest_voxel)
            mappable &= scipy.ndimage.uniform_filter(brightest, 3) >= faintest_surroundings
            tissue[region] = mappable[within(region, around)]
            if self.b1 is not None:
                tissue[region] &= self.b1[region] > 0
        return tissue

    def _brightest(self, region: Region) -> tuple[Array, Array]:
        """Find each voxel's largest magnitude, and in how many images it is known."""
        brightest = np.zeros_like(self.grid.voxels[region], np.float32)
        samples = np.zeros_like(brightest)
        for image in self.images:
            values = image.read(region)
            np.fmax(brightest, np.abs(values), out=brightest)
            samples += np.isfinite(values)
        return brightest, samples


def _magnitude(real: FrameParameters, imaginary: FrameParameters) -> Array:
    """Work out the magnitude from the two parts, on the real one's scale."""
    _, scale = relative_scales([real, imaginary])
    return np.asarray(np.hypot(real.alone.voxels, imaginary.alone.voxels / scale, dtype=np.float32))


def _resampled(volume: Volume, grid: Volume) -> Array:
    """Bring a volume onto a grid, with NaN where it is unknown or does not reach."""
    voxels = np.asarray(volume.voxels, np.float32)
    if volume.same_grid(grid):
        return voxels
    if not (volume.oriented and grid.oriented):
        raise UserError(f"{volume.name} and {grid.name} are on different grids, and one does not say where it lies.")
    known_share = onto_grid(np.isfinite(voxels).astype(np.float32), volume.affine, grid)
    if not (known_share > 0.5).any():
        raise UserError(f"{volume.name} does not overlap {grid.name}.")
    values = onto_grid(np.nan_to_num(voxels), volume.affine, grid) / np.maximum(known_share, _LEAST_KNOWN_SHARE)
    return np.where(known_share > _LEAST_KNOWN_SHARE, values, np.nan)


def output_name(name: str) -> str:
    """Name the output that holds the map of `T1`, `T2` or `PD`."""
    return f"{name}map"


@dataclass(frozen=True, eq=False)
class Maps(ParameterMaps):
    """Maps of relaxation times and proton density, with the series that they explain."""

    series: Series
    values: Mapping[str, Array]
    """The scheme's unknowns and then `PD`, which are 0 in air. Stored maps lack the inversion's `efficiency`."""

    @classmethod
    def from_outputs(cls, series: Series, outputs: Mapping[str, Volume]) -> "Maps":
        """Put the maps together again from the outputs that were made of this series."""
        values = {}
        for name in (*series.scheme.unknowns, "PD"):
            if name not in _SHOWN_PER_STORED:
                continue
            output = outputs.get(output_name(name))
            if output is None:
                raise UserError(f"The {name} map is missing, and the other maps cannot explain the scans without it.")
            if not output.same_grid(series.grid):
                raise UserError(f"The {name} map does not lie on the grid of {series.grid.name}.")
            values[name] = output.voxels
        return cls(series, values)

    @property
    def grid(self) -> Volume:
        return self.series.grid

    @property
    def _shown_names(self) -> list[str]:
        return [name for name in self.values if name in _SHOWN_PER_STORED]

    @property
    def titles(self) -> list[str]:
        return [name if name == "PD" else f"{name} (ms)" for name in self._shown_names]

    def values_at(self, index: tuple[int, ...]) -> dict[str, float]:
        if not self.values["PD"][index]:
            return {}
        shown = [_SHOWN_PER_STORED[name] * float(self.values[name][index]) for name in self._shown_names]
        return dict(zip(self.titles, shown, strict=True))

    def curves(self, index: tuple[int, ...]) -> SignalCurves:
        """Give one voxel's samples, and a fitted curve for each setting of the parameters that are not plotted."""
        scheme = self.series.scheme
        if scheme.varied == "flip":
            title = "Flip angle (°)"
            shown_per_stored = np.degrees(1)
        else:
            title = f"{scheme.varied} (ms)"
            shown_per_stored = 1000
        varied = scheme.times[scheme.varied]
        samples = self.series.read(tuple(slice(place, place + 1) for place in index)).ravel()
        fitted = []
        if self.values["PD"][index] > 0:
            tissue = self._tissue_at(index, samples)
            dense = np.linspace(0, _CURVE_OVERSHOOT * varied.max(), _CURVE_POINTS)
            others = {name: times for name, times in scheme.times.items() if name != scheme.varied}
            for setting in set(zip(*others.values(), strict=True)):
                along_curve = dict(zip(others, setting, strict=True)) | {scheme.varied: dense}
                fitted.append(Line(shown_per_stored * dense, tissue["PD"] * scheme.signal(tissue, along_curve)))
        return SignalCurves(title, Line(shown_per_stored * varied, samples), fitted)

    def _tissue_at(self, index: tuple[int, ...], samples: Array) -> dict[str, float]:
        """Gather all that the signal equation needs to know of one voxel."""
        tissue = {name: float(values[index]) for name, values in self.values.items()}
        if self.series.b1 is not None:
            tissue["B1"] = float(self.series.b1[index])
        if self.series.scheme.family is Family.INVERSION and "efficiency" not in tissue:
            tissue["efficiency"] = _best_efficiency(self.series.scheme, tissue, samples)
        return tissue

    def regions(self, labels: Volume) -> list[RegionValues]:
        regions = []
        for structure in structures(labels):
            inside = self._indices_of(labels, structure.value)
            mapped = self.values["PD"][inside] > 0
            if not mapped.any():
                continue
            spreads = []
            for name in self._shown_names:
                shown = _SHOWN_PER_STORED[name] * self.values[name][inside][mapped]
                spreads.append(Spread(float(shown.mean()), float(shown.std())))
            regions.append(RegionValues(structure.value, structure.name, int(mapped.sum()), spreads))
        return regions

    def _indices_of(self, labels: Volume, label: int) -> tuple[Array, ...]:
        """Index the maps' voxels that lie nearest to those of one label, which may be on another grid."""
        world = labels.to_world(np.argwhere(labels.voxels == label))
        places = np.rint(self.grid.to_index(world)).astype(int)
        on_grid = ((places >= 0) & (places < self.grid.shape)).all(axis=1)
        return tuple(places[on_grid].T)

    @property
    def can_synthesise(self) -> bool:
        return {"T1", "T2"} <= self.values.keys()

    def synthesised(self, repetition: float, echo: float, inversion: float, where: Region = ()) -> Array:
        t1 = np.maximum(self.values["T1"][where], _SHORTEST_TIME)
        t2 = np.maximum(self.values["T2"][where], _SHORTEST_TIME)
        if inversion:
            recovered = signals.inversion_recovery(t1, repetition, inversion)
        else:
            recovered = 1 - signals.decay(repetition, t1)
        return np.asarray(self.values["PD"][where] * recovered * signals.decay(echo, t2), np.float32)


def _best_efficiency(scheme: Scheme, tissue: Mapping[str, float], samples: Array) -> float:
    """Find the inversion efficiency that, with a voxel's T1 and PD, explains its samples best.

    That is the fit's own value, since the fit minimises the same squared error. The error has a false minimum beside
    each null of the magnitude, so the whole range is searched.
    """
    lowest, highest = LIMITS["efficiency"]
    candidates = np.linspace(lowest, highest, round((highest - lowest) / _EFFICIENCY_STEP) + 1)
    predicted = tissue["PD"] * scheme.signal({**tissue, "efficiency": candidates[:, None]})
    errors = np.nansum((predicted - samples) ** 2, axis=1)
    return float(candidates[errors.argmin()])
