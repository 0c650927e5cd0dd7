"""Robust intensity statistics, computed once a volume."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy  # its packages load at first use, which spares a start a third of a second

from mrigui.scans.voxels import Array, Region, widened, within

_SAMPLE_SIZE, _SLAB_VOXELS = 2_000_000, 500_000
_TISSUE, _TISSUE_SAMPLES = 0.1, 20_000


def even_grid(shape: Sequence[int], size: int = _SAMPLE_SIZE) -> Region:
    """Of about `size` voxels."""
    long_axes = max(1, sum(length > 16 for length in shape))
    stride = max(1, round((math.prod(shape) / size) ** (1 / long_axes)))
    return tuple(slice(None, None, stride if length > 16 else 1) for length in shape)


def finite_sample(voxels: Array, size: int = _SAMPLE_SIZE) -> Array:
    sample = voxels[even_grid(voxels.shape, size)].ravel()
    return np.asarray(sample[np.isfinite(sample)], np.float32)


def peak_of(voxels: Array) -> float:
    """The 99th percentile of the non-zero magnitudes, or 1 where there are none."""
    sample = np.abs(finite_sample(voxels))
    sample = sample[sample > 0]
    return float(np.percentile(sample, 99)) if sample.size else 1.0


def display_range(voxels: Array) -> tuple[float, float]:
    """A first window, which a few bright vessels do not darken."""
    sample = finite_sample(voxels, 300_000)
    if not sample.any():
        return 0.0, 1.0
    low, high = np.percentile(sample, 0.5), np.percentile(sample[sample != 0], 99.8)
    if high <= low:
        low, high = min(sample.min(), 0), max(sample.max(), 0)
    return float(low), float(high)


def filled(voxels: Array) -> Array:
    """A float32 copy in which each NaN or infinite voxel has the mean of its finite neighbours, or zero."""
    copy = np.array(voxels, np.float32, order="C")
    unknown = ~np.isfinite(copy)
    if unknown.any():
        copy[unknown] = 0
        share = scipy.ndimage.uniform_filter((~unknown).astype(np.float32), 3)[unknown]
        copy[unknown] = np.where(
            share > 0.01, scipy.ndimage.uniform_filter(copy, 3)[unknown] / np.maximum(share, 0.01), 0
        )
    return copy


def filled_part(voxels: Array, region: Region) -> Array:
    """`filled(voxels)[region]`, without the copy of all the rest."""
    part = np.array(voxels[region], np.float32, order="C")
    if voxels.dtype.kind != "f" or np.isfinite(part).all():
        return part
    around = widened(region, voxels.shape)
    return np.ascontiguousarray(filled(voxels[around])[within(region, around)])


def slab_regions(shape: Sequence[int], axis: int) -> Iterator[Region]:
    """Pieces along `axis` that are small enough to copy."""
    thickness = max(1, _SLAB_VOXELS * shape[axis] // max(1, math.prod(shape)))
    for start in range(0, shape[axis], thickness):
        along = slice(start, min(start + thickness, shape[axis]))
        yield tuple(along if each == axis else slice(0, size) for each, size in enumerate(shape))


def slabs(voxels: Array) -> Iterator[tuple[Region, Array]]:
    """Pieces that are compact in memory. NaN and infinite voxels are zero in them."""
    axis = int(np.argmax(np.abs(voxels.strides) * (np.array(voxels.shape) > 1)))
    for region in slab_regions(voxels.shape, axis):
        slab = voxels[region]
        yield region, slab if slab.dtype.kind != "f" or (known := np.isfinite(slab)).all() else np.where(known, slab, 0)


def lowest_of(voxels: Array) -> float:
    """The least finite value, or 0 if that is less."""
    return min(float(slab.min(initial=0)) for _, slab in slabs(voxels))


def nonzero_statistics(voxels: Array) -> tuple[float, float]:
    """The mean and deviation of the finite voxels that are not zero."""
    return mean_and_deviation(part[part != 0] for part in (slab.ravel("K") for _, slab in slabs(voxels)))


def mean_and_deviation(parts: Iterable[Array]) -> tuple[float, float]:
    """Of all of them together. Where there is none, the mean is 0 and the deviation 1."""
    counts, means, variances = np.transpose(
        [(values.size, values.mean(), values.var()) for part in parts if (values := part.astype(float)).size]
        or [(1, 0, 1)]
    )
    mean = np.average(means, weights=counts)
    return float(mean), float(np.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))) or 1.0


def nonzero_box(voxels: Array | Sequence[Array], margin: int = 0) -> Region:
    """The smallest box around the finite, non-zero voxels of one or several arrays, widened by `margin`.

    The whole grid, if there are none.
    """
    arrays = [voxels] if isinstance(voxels, np.ndarray) else voxels
    occupied = [np.zeros(size, bool) for size in arrays[0].shape]
    for region, slab in (piece for array in arrays for piece in slabs(array)):
        present = slab != 0
        for axis, along in enumerate(occupied):
            along[region[axis]] |= present.any(axis=tuple(other for other in range(slab.ndim) if other != axis))
    return tuple(
        slice(max(0, int(along.argmax()) - margin), min(len(along), len(along) - int(along[::-1].argmax()) + margin))
        for along in occupied
    )


def tissue_sample(scaled: Array) -> Array:
    """The indices of some voxels that are not air, in a scan with a peak near 1."""
    tissue = np.flatnonzero(scaled >= min(_TISSUE, scaled.max()))
    return np.column_stack(np.unravel_index(np.random.default_rng(0).choice(tissue, _TISSUE_SAMPLES), scaled.shape))
