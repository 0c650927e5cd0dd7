"""Raw Cartesian k-space, and the NumPy transforms that opening and showing it need."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array, Region

AXES = ("frame", "slice", "coil", "readout", "phase")
Axes = tuple[str, ...]
"""The name of each axis of a stored array, from among `AXES`."""
_PLANE = (-2, -1)
_STRAY_ZEROS = 0.01
"""The share of the samples on measured lines that may be zero by chance."""


@dataclass(frozen=True, eq=False)
class KSpace:
    """The raw samples of a Cartesian scan, and how they map to its image. 3D data has a slice a readout position."""

    stored: Array = field(repr=False)
    """The samples: complex, centred, and zero where nothing was measured."""
    axes: Axes = AXES
    """What each axis of `stored` is."""
    readings: tuple[Axes, ...] = ()
    """The ways to read `stored`, where the file does not name its axes."""
    settled: bool = True
    """False until the user has chosen among the readings."""
    crop: tuple[int, int] | None = None
    """The size of image that the header asks for, as (readout, phase)."""
    calibration: Array | None = field(default=None, repr=False)
    """A separate reference scan, as (slice, coil, readout, phase)."""
    order: AxisOrder | None = None
    """Where slice, readout and phase are among the image's axes. With None, the image is (readout, phase, slice)."""
    reference: Array | None = field(default=None, repr=False)
    """For a simulation: the true image, on the zero-filled one's grid."""

    @property
    def samples(self) -> Array:
        """A view of the samples as (frame, slice, coil, readout, phase)."""
        absent = [axis for axis in AXES if axis not in self.axes]
        padded = self.stored.reshape(self.stored.shape + (1,) * len(absent))
        padded_axes = [*self.axes, *absent]
        return padded.transpose([padded_axes.index(axis) for axis in AXES])

    @property
    def coils(self) -> int:
        """The number of receive coils."""
        return int(self.samples.shape[2])

    @property
    def kept(self) -> Region:
        """The part of a slice's image that the header asks for."""
        sizes = self.samples.shape[-2:]
        return tuple(central_part(size, kept) for size, kept in zip(sizes, self.crop or sizes, strict=True))

    @cached_property
    def acceleration(self) -> float:
        """The undersampling factor: the size of k-space over the number of samples that were measured."""
        measured_shares = [mask_of(one_slice).mean() for frame in self.samples for one_slice in frame]
        return float(1 / max(np.mean(measured_shares), 1e-9))

    def axis_order(self, shape: tuple[int, ...]) -> AxisOrder:
        """The change of axes that turns an image of this shape into (slice, readout, phase)."""
        return self.order or AxisOrder((2, 0, 1), (False,) * 3, shape[:3])

    def slices_of(self, voxels: Array) -> Array:
        """A view of an image on this data's grid, as (frame, slice, readout, phase)."""
        ordered = self.axis_order(voxels.shape).view(voxels)
        return ordered[None] if ordered.ndim == 3 else np.moveaxis(ordered, -1, 0)

    def zero_filled(self) -> Array:
        """The root sum of squares of the coils' images, with zero for every sample that was not measured."""
        frames, slices = self.samples.shape[:2]
        voxels = np.empty(self._image_shape(), np.float32)
        for index in np.ndindex(frames, slices):
            root_sum_of_squares = np.hypot.reduce(np.abs(coil_images(self.samples[index])))
            self.slices_of(voxels)[index] = root_sum_of_squares[self.kept]
        return voxels

    def _image_shape(self) -> tuple[int, ...]:
        frames, slices = self.samples.shape[:2]
        readout, phase = (part.stop - part.start for part in self.kept)
        shape = self.order.stored_shape if self.order else (readout, phase, slices)
        return (*shape, frames) if frames > 1 else shape

    def describe(self) -> str:
        """Its size and sampling in words, such as `320 × 320, 16 slices, 8 coils, 4.0× undersampled`."""
        _, slices, coils, readout, phase = self.samples.shape
        sampling = f"{self.acceleration:.1f}× undersampled" if self.acceleration > 1 else "fully sampled"
        return f"{readout} × {phase}, {_counted(slices, 'slice')}, {_counted(coils, 'coil')}, {sampling}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def central_part(size: int, kept: int) -> slice:
    """The `kept` elements around the centre of an axis of this size."""
    start = size // 2 - kept // 2
    return slice(start, start + kept)


def coil_images(kspace: Array, axes: tuple[int, ...] = _PLANE) -> Array:
    """Each coil's complex image: the centred, orthonormal inverse Fourier transform along `axes`."""
    return np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def mask_of(kspace: Array) -> Array:
    """Where a (coil, readout, phase) slice was measured. A stray zero on a measured line is a value like any other."""
    present = np.asarray(kspace.any(axis=0))
    whole_lines = np.asarray(present.any(axis=1, keepdims=True) & present.any(axis=0))
    if present.sum() >= (1 - _STRAY_ZEROS) * whole_lines.sum():
        return whole_lines
    return present


def without_readout_oversampling(kspace: Array, length: int) -> Array:
    """Crop (coil, readout, phase) to a narrower field of view. What an asymmetric echo left out stays zero."""
    full_length = kspace.shape[1]
    images = coil_images(kspace, (-2,))[:, central_part(full_length, length)]
    cropped = np.fft.fftshift(np.fft.fft(np.fft.ifftshift(images, -2), axis=-2, norm="ortho"), -2)
    # For each new row, the row of the oversampled data that has the same frequency.
    old_rows = full_length // 2 + (np.arange(length) - length // 2) * full_length // length
    was_measured = np.asarray(kspace.any(axis=(0, 2)))[np.maximum(old_rows, 0), None]
    return np.asarray(cropped * was_measured)


def finite_samples(stored: Array) -> tuple[Array, list[str]]:
    """The samples in single precision with zero for NaN and infinity, and a note if there were any such.

    One NaN would spread over its whole slice, so it counts as not measured.
    """
    with np.errstate(over="ignore"):
        samples = np.asarray(stored, np.complex64)
    finite = np.isfinite(samples)
    unknown = samples.size - np.count_nonzero(finite)
    if not unknown:
        return samples, []
    note = f"{unknown:,} of {samples.size:,} samples are NaN or infinite: they count as zero."
    return np.where(finite, samples, 0), [note]
