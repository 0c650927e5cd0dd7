"""Raw Cartesian data, and the zero-filled image that stands for it among the scans."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array, Region

AXES = ("frame", "slice", "coil", "readout", "phase")
Axes = tuple[str, ...]
_PLANE = (-2, -1)
_STRAY_ZEROS = 0.01


@dataclass(frozen=True, eq=False)
class KSpace:
    stored: Array = field(repr=False)
    """Complex, centred, and zero where nothing was measured."""
    axes: Axes = AXES
    readings: tuple[Axes, ...] = ()
    """The ways to read `stored`, where the file does not name its axes."""
    settled: bool = True
    """False until the user has chosen among the readings."""
    crop: tuple[int, int] | None = None
    calibration: Array | None = field(default=None, repr=False)
    """A separate reference scan, as (slice, coil, readout, phase)."""
    order: AxisOrder | None = None
    """Slice, readout and phase among the image's axes. Unset: the image is (readout, phase, slice)."""
    reference: Array | None = field(default=None, repr=False)
    """For a simulation: the true image, on the zero-filled one's grid."""

    @property
    def samples(self) -> Array:
        """A view with every one of `AXES`."""
        absent = [axis for axis in AXES if axis not in self.axes]
        order = [[*self.axes, *absent].index(axis) for axis in AXES]
        return self.stored.reshape(self.stored.shape + (1,) * len(absent)).transpose(order)

    @property
    def coils(self) -> int:
        return int(self.samples.shape[2])

    @property
    def kept(self) -> Region:
        """The part of a slice's image that the header asks for."""
        sizes = self.samples.shape[-2:]
        return tuple(central_part(*pair) for pair in zip(sizes, self.crop or sizes, strict=True))

    @cached_property
    def acceleration(self) -> float:
        return float(1 / max(np.mean([mask_of(coils).mean() for frame in self.samples for coils in frame]), 1e-9))

    def axis_order(self, shape: tuple[int, ...]) -> AxisOrder:
        return self.order or AxisOrder((2, 0, 1), (False,) * 3, shape[:3])

    def slices_of(self, voxels: Array) -> Array:
        """A view of an image on this data's grid, as (frame, slice, readout, phase)."""
        ordered = self.axis_order(voxels.shape).view(voxels)
        return ordered[None] if ordered.ndim == 3 else np.moveaxis(ordered, -1, 0)

    def zero_filled(self) -> Array:
        frames, slices = self.samples.shape[:2]
        shape = self.order.stored_shape if self.order else (*(part.stop - part.start for part in self.kept), slices)
        voxels = np.empty(shape + (frames,) * (frames > 1), np.float32)
        for index in np.ndindex(frames, slices):
            self.slices_of(voxels)[index] = np.hypot.reduce(np.abs(coil_images(self.samples[index])))[self.kept]
        return voxels

    def describe(self) -> str:
        _, slices, coils, readout, phase = self.samples.shape
        sampling = f"{self.acceleration:.1f}× undersampled" if self.acceleration > 1 else "fully sampled"
        return f"{readout} × {phase}, {slices} slice{'s' * (slices > 1)}, {coils} coil{'s' * (coils > 1)}, {sampling}"


def central_part(size: int, kept: int) -> slice:
    return slice(size // 2 - kept // 2, size // 2 - kept // 2 + kept)


def coil_images(kspace: Array, axes: tuple[int, ...] = _PLANE) -> Array:
    return np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def mask_of(kspace: Array) -> Array:
    """Where a (coil, readout, phase) slice was measured. A stray zero on a measured line is a value like any other."""
    present = np.asarray(kspace.any(axis=0))
    lines = np.asarray(present.any(axis=1, keepdims=True) & present.any(axis=0))
    return lines if present.sum() >= (1 - _STRAY_ZEROS) * lines.sum() else present


def without_readout_oversampling(kspace: Array, length: int) -> Array:
    """Crop (coil, readout, phase) to a narrower field of view. What an asymmetric echo left out stays zero."""
    images = coil_images(kspace, (-2,))[:, central_part(kspace.shape[1], length)]
    cropped = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(images, -2), axis=-2, norm="ortho"), -2)
    rows = kspace.shape[1] // 2 + (np.arange(length) - length // 2) * kspace.shape[1] // length
    return np.asarray(cropped * np.asarray(kspace.any(axis=(0, 2)))[np.maximum(rows, 0), None])


def finite_samples(stored: Array) -> tuple[Array, list[str]]:
    """In single precision. One NaN would spread over its whole slice, so it counts as not measured."""
    with np.errstate(over="ignore"):
        stored = np.asarray(stored, np.complex64)
    if not (count := stored.size - np.count_nonzero(finite := np.isfinite(stored))):
        return stored, []
    return np.where(finite, stored, 0), [
        f"{count:,} of {stored.size:,} samples are NaN or infinite: they count as zero."
    ]
