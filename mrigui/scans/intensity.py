"""Robust intensity statistics, computed once a volume."""

import numpy as np
from scipy import ndimage

from mrigui.scans.volume import Array, Region

_SAMPLE_SIZE = 2_000_000
_TISSUE, _TISSUE_SAMPLES = 0.1, 20_000


def finite_sample(voxels: Array, size: int = _SAMPLE_SIZE) -> Array:
    """Finite values from an even grid of about `size` voxels."""
    long_axes = max(1, sum(length > 16 for length in voxels.shape))
    stride = max(1, round((voxels.size / size) ** (1 / long_axes)))
    sample = voxels[tuple(slice(None, None, stride if length > 16 else 1) for length in voxels.shape)].ravel()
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
        share = ndimage.uniform_filter((~unknown).astype(np.float32), 3)[unknown]
        copy[unknown] = np.where(share > 0.01, ndimage.uniform_filter(copy, 3)[unknown] / np.maximum(share, 0.01), 0)
    return copy


def nonzero_box(voxels: Array, margin: int = 0) -> Region:
    """The smallest box around the non-zero voxels, widened by `margin`. All of them, if every one is zero."""
    present, box = voxels != 0, []
    for axis, size in enumerate(voxels.shape):
        found = np.flatnonzero(present.any(axis=tuple(other for other in range(voxels.ndim) if other != axis)))
        box.append(
            slice(max(0, int(found[0]) - margin), min(size, int(found[-1]) + 1 + margin))
            if found.size
            else slice(0, size)
        )
    return tuple(box)


def tissue_sample(scaled: Array) -> Array:
    """The indices of some voxels that are not air, in a scan with a peak near 1."""
    tissue = np.flatnonzero(scaled >= min(_TISSUE, scaled.max()))
    return np.column_stack(np.unravel_index(np.random.default_rng(0).choice(tissue, _TISSUE_SAMPLES), scaled.shape))
