"""Robust intensity statistics, which are computed once for each volume."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy  # its packages load at first use, which spares a start a third of a second

from mrigui.scans.voxels import Array, Region, widened, within

_SAMPLE_SIZE = 2_000_000
_DISPLAY_SAMPLE_SIZE = 300_000
_SOLID_MM = 3.5
"""Tissue is solid where it is bright throughout a cube of about this size."""
_SOLID_STEP_MM = 1.5
_MOST_SOLID_SAMPLES = 192
"""Along one axis."""
_HEADROOM = 1.15
_MOST_WIDENING = 2.5
_SLAB_VOXELS = 500_000
_SHORT_AXIS = 16
"""An axis of at most this length is sampled whole."""
_LEAST_KNOWN_SHARE = 0.01
"""Under this share of finite neighbours, a voxel has none, and the rest is rounding."""
_TISSUE_LEVEL = 0.1
_TISSUE_SAMPLES = 20_000
_MEDIANS_IN_TIME_SCALE = 2.8
_LONGEST_SCALE_SECONDS = 3.5
_TIME_SAMPLES = 100_000
_SIGNED_PERCENTILE = 99.95
_LEAST_NEGATIVE_SHARE = 0.05


def even_grid(shape: Sequence[int], size: int = _SAMPLE_SIZE) -> Region:
    """Slices that pick about `size` evenly spread voxels from an array of this shape."""
    long_axes = max(1, sum(length > _SHORT_AXIS for length in shape))
    stride = max(1, round((math.prod(shape) / size) ** (1 / long_axes)))
    return tuple(slice(None, None, stride if length > _SHORT_AXIS else 1) for length in shape)


def finite_sample(voxels: Array, size: int = _SAMPLE_SIZE) -> Array:
    """The finite values among about `size` evenly spread voxels, as a flat float32 array."""
    sample = voxels[even_grid(voxels.shape, size)].ravel()
    return np.asarray(sample[np.isfinite(sample)], np.float32)


def peak_of(voxels: Array) -> float:
    """The 99th percentile of the non-zero magnitudes, or 1 where there are none."""
    sample = np.abs(finite_sample(voxels))
    sample = sample[sample > 0]
    return float(np.percentile(sample, 99)) if sample.size else 1.0


def display_range(voxels: Array) -> tuple[float, float]:
    """The values to show as black and as white at first. A few bright vessels do not darken the picture."""
    sample = finite_sample(voxels, _DISPLAY_SAMPLE_SIZE)
    if not sample.any():
        return 0.0, 1.0
    low = np.percentile(sample, 0.5)
    high = np.percentile(sample[sample != 0], 99.8)
    if high <= low:
        low = min(sample.min(), 0)
        high = max(sample.max(), 0)
    return float(low), float(high)


def limit_if_signed(voxels: Array) -> float:
    """The end of the scale of a map that goes both ways, such as a change. It is 0 for any other map."""
    values = finite_sample(voxels)
    if not (values < 0).any():
        return 0.0
    limit = float(np.percentile(np.abs(values[values != 0]), _SIGNED_PERCENTILE))
    return float(f"{limit:.2g}") if values.min() < -_LEAST_NEGATIVE_SHARE * limit else 0.0


def top_of_time_scale(seconds: Array) -> float:
    """The end of a relaxation map's scale. It goes by the median, since fluid's times would leave all tissue dark."""
    times = finite_sample(seconds, _TIME_SAMPLES)
    if not (times > 0).any():
        return _LONGEST_SCALE_SECONDS
    top = _MEDIANS_IN_TIME_SCALE * float(np.median(times[times > 0]))
    return min(_LONGEST_SCALE_SECONDS, float(f"{top:.2g}"))


def reading_range(voxels: Array, spacing: Array) -> tuple[float, float]:
    """As `display_range` for a 3D scan, but wide enough that the brightest solid tissue is not white throughout.

    A percentile alone burns a tumour out, since that is a small share of the voxels. A vessel is too thin to count.
    """
    low, high = display_range(voxels)
    strides = np.maximum(1, np.round(_SOLID_STEP_MM / spacing)).astype(int)
    strides = np.maximum(strides, np.ceil(np.divide(voxels.shape, _MOST_SOLID_SAMPLES)).astype(int))
    sample = _finite_or_zero(voxels[tuple(slice(None, None, stride) for stride in strides)])
    wanted = low + _HEADROOM * (_brightest_solid(sample, strides * spacing) - low)
    return low, max(high, min(wanted, float(sample.max()), low + _MOST_WIDENING * (high - low)))


def _brightest_solid(voxels: Array, spacing: Array) -> float:
    """The median of the small cube whose darkest voxel is the brightest."""
    steps_across = np.minimum(np.round(_SOLID_MM / spacing), np.array(voxels.shape) - 1).astype(int)
    darkest = voxels
    for axis in np.repeat(range(3), steps_across):
        along = np.moveaxis(darkest, axis, 0)
        darkest = np.moveaxis(np.minimum(along[1:], along[:-1]), 0, axis)
    corner = np.unravel_index(darkest.argmax(), darkest.shape)
    cube = tuple(slice(start, start + steps + 1) for start, steps in zip(corner, steps_across, strict=True))
    return float(np.median(voxels[cube]))


def filled(voxels: Array) -> Array:
    """A float32 copy in which each NaN or infinite voxel has the mean of its finite neighbours, or zero."""
    copy = np.array(voxels, np.float32, order="C")
    unknown = ~np.isfinite(copy)
    if unknown.any():
        copy[unknown] = 0
        known_share = scipy.ndimage.uniform_filter((~unknown).astype(np.float32), 3)[unknown]
        mean_of_known = scipy.ndimage.uniform_filter(copy, 3)[unknown] / np.maximum(known_share, _LEAST_KNOWN_SHARE)
        copy[unknown] = np.where(known_share > _LEAST_KNOWN_SHARE, mean_of_known, 0)
    return copy


def filled_part(voxels: Array, region: Region) -> Array:
    """The same as `filled(voxels)[region]`, without a copy of all the other voxels."""
    part = np.array(voxels[region], np.float32, order="C")
    if voxels.dtype.kind != "f" or np.isfinite(part).all():
        return part
    around = widened(region, voxels.shape)
    return np.ascontiguousarray(filled(voxels[around])[within(region, around)])


def slab_regions(shape: Sequence[int], axis: int, least_thickness: int = 1) -> Iterator[Region]:
    """Divide a grid along `axis` into slabs that are small enough to copy."""
    thickness = max(least_thickness, _SLAB_VOXELS * shape[axis] // max(1, math.prod(shape)))
    region = [slice(0, size) for size in shape]
    for start in range(0, shape[axis], thickness):
        region[axis] = slice(start, min(start + thickness, shape[axis]))
        yield tuple(region)


def slabs(voxels: Array) -> Iterator[tuple[Region, Array]]:
    """Divide an array into slabs that are compact in memory, each with its region.

    NaN and infinite voxels are zero in them.
    """
    is_long = np.array(voxels.shape) > 1
    slowest_axis = int(np.argmax(np.abs(voxels.strides) * is_long))
    for region in slab_regions(voxels.shape, slowest_axis):
        yield region, _finite_or_zero(voxels[region])


def _finite_or_zero(slab: Array) -> Array:
    if slab.dtype.kind != "f":
        return slab
    known = np.isfinite(slab)
    return slab if known.all() else np.where(known, slab, 0)


def lowest_of(voxels: Array) -> float:
    """The least finite value, or 0 if that is less."""
    return min(float(slab.min(initial=0)) for _, slab in slabs(voxels))


def nonzero_statistics(voxels: Array) -> tuple[float, float]:
    """The mean and standard deviation of the finite voxels that are not zero."""
    flat_slabs = (slab.ravel("K") for _, slab in slabs(voxels))
    return mean_and_deviation(values[values != 0] for values in flat_slabs)


def mean_and_deviation(parts: Iterable[Array]) -> tuple[float, float]:
    """The mean and standard deviation of several arrays taken together.

    With no values at all, the mean is 0. A deviation of 0 is given as 1, so that it can be divided by.
    """
    counts = []
    means = []
    variances = []
    for part in parts:
        values = part.astype(float)
        if values.size:
            counts.append(float(values.size))
            means.append(values.mean())
            variances.append(values.var())
    if not counts:
        return 0.0, 1.0
    mean = np.average(means, weights=counts)
    variance = np.average(np.array(variances) + (np.array(means) - mean) ** 2, weights=counts)
    return float(mean), float(np.sqrt(variance)) or 1.0


def nonzero_box(voxels: Array | Sequence[Array], margin: int = 0) -> Region:
    """The smallest box around the finite, non-zero voxels of one or several arrays, widened by `margin`.

    If there are no such voxels, it is the whole grid.
    """
    arrays = [voxels] if isinstance(voxels, np.ndarray) else voxels
    occupied_by_axis = [np.zeros(size, bool) for size in arrays[0].shape]
    for array in arrays:
        for region, slab in slabs(array):
            present = slab != 0
            for axis, occupied in enumerate(occupied_by_axis):
                other_axes = tuple(other for other in range(slab.ndim) if other != axis)
                occupied[region[axis]] |= present.any(axis=other_axes)
    return tuple(_span_of(occupied, margin) for occupied in occupied_by_axis)


def _span_of(occupied: Array, margin: int) -> slice:
    """The stretch from the first true value to the last, widened by `margin`."""
    start = int(occupied.argmax())
    stop = len(occupied) - int(occupied[::-1].argmax())
    return slice(max(0, start - margin), min(len(occupied), stop + margin))


def tissue_sample(scaled: Array) -> Array:
    """The indices of some voxels that are not air, one in each row, in a scan with a peak near 1."""
    tissue = np.flatnonzero(scaled >= min(_TISSUE_LEVEL, scaled.max()))
    chosen = np.random.default_rng(0).choice(tissue, _TISSUE_SAMPLES)
    return np.column_stack(np.unravel_index(chosen, scaled.shape))
