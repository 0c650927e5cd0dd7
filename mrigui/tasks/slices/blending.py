"""Blending what two stacks in different planes show, once both are thinned and lie on one grid. Needs no torch.

A stack knows detail within its plane, and guesses it across its slices. So each spatial frequency is taken from the
stack that has the smaller error there. Images are (slice, row, column) of the first stack's thin slices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from mrigui.physics.profiles import box_profile
from mrigui.scans.intensity import peak_of
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.geometry import Thinning

_HALF_GUESSED_FREQUENCY = 0.55
"""In cycles for each thick slice. Of detail this fine, a stack has half the error of a plain guess."""
_LEAST_ERROR = 0.02
_TISSUE = 0.1
# Widths of filters, in thick slices.
_SHADING_WIDTH = 9
_COMMON_BLUR = 0.45
_DISPUTE_WIDTH = 2

_LEAST_AGREEMENT = 0.85
_DISPUTE_PER_USUAL = 4.0
_LEAST_DISPUTE = 0.01
_TINY = 1e-6


class Blend(NamedTuple):
    """Thin slices from two stacks."""

    thin: Array
    trusted_share: float
    """The share of the tissue in which the second stack was used. It is 0 if the two show different things."""


def blended(first: Array, second: Array, thinning: Thinning, second_step: Array) -> Blend:
    """Add to `first` the detail across its slices that `second` has, and keep the mean over each of its thick slices.

    `second` is NaN where it shows nothing. `second_step` leads from one of its thick slices to the next, in voxels.
    """
    peak = np.float32(peak_of(first))
    is_covered = np.isfinite(second)
    is_tissue = is_covered & (first > _TISSUE * peak)
    if not is_tissue.any() or not (second[is_tissue] > 0).any():
        return Blend(first, 0.0)
    first_step = np.array([thinning.factor, 0, 0])
    slice_voxels = _slice_in_voxels(thinning, second_step)
    own = first / peak
    other = _matched(np.nan_to_num(second / np.float32(peak_of(second))), own, is_tissue, slice_voxels)
    other = np.where(is_covered, other, own)

    trust = _trust(own, other, is_tissue, slice_voxels)
    change = trust * _second_stacks_part(other - own, first_step, second_step)
    by_thick_slice = change.reshape(-1, thinning.factor, *change.shape[1:])
    profile = box_profile(thinning.factor, thinning.filled)
    by_thick_slice -= np.einsum("t,styx->syx", profile, by_thick_slice)[:, None]
    trusted_share = float(np.sum(trust, where=is_tissue, dtype=float) / np.count_nonzero(first > _TISSUE * peak))
    return Blend(first + peak * by_thick_slice.reshape(first.shape), trusted_share)


def _slice_in_voxels(thinning: Thinning, second_step: Array) -> Array:
    """The spacing of the thicker stack's slices, counted in the voxels of each axis."""
    voxel_in_pixels = np.array([thinning.aspect / thinning.factor, 1, 1])
    spacing = max(thinning.aspect, float(np.linalg.norm(second_step * voxel_in_pixels)))
    return np.asarray(spacing / voxel_in_pixels)


def _box_mean(voxels: Array, widths: Array) -> Array:
    odd_widths = 2 * (widths // 2).astype(int) + 1
    return np.asarray(scipy.ndimage.uniform_filter(voxels, odd_widths, np.float32))


def _matched(other: Array, own: Array, is_tissue: Array, slice_voxels: Array) -> Array:
    """Give `other` the brightness of `own`, which drifts from place to place between two scans."""
    other = other * np.float32(own[is_tissue].mean() / other[is_tissue].mean())
    own_level, other_level = (_box_mean(image * is_tissue, _SHADING_WIDTH * slice_voxels) for image in (own, other))
    return np.asarray(other * (own_level + 1e-3) / (np.abs(other_level) + 1e-3))


def _trust(own: Array, other: Array, is_tissue: Array, slice_voxels: Array) -> Array:
    """Weigh each voxel from 0 to 1, by how well the stacks agree around it on what is coarse enough for both to show.

    They do not where something moved, flowed or took up a contrast agent. With another contrast, no voxel is trusted.
    """
    coarse_own, coarse_other = (
        scipy.ndimage.gaussian_filter(image, _COMMON_BLUR * slice_voxels) for image in (own, other)
    )
    structures = [
        (image - _box_mean(image, 2 * _DISPUTE_WIDTH * slice_voxels))[is_tissue] for image in (coarse_own, coarse_other)
    ]
    agreement = structures[0] @ structures[1] / (np.linalg.norm(structures[0]) * np.linalg.norm(structures[1]) + _TINY)
    if agreement < _LEAST_AGREEMENT:
        return np.zeros_like(own)
    dispute = _box_mean(np.square(coarse_other - coarse_own), _DISPUTE_WIDTH * slice_voxels)
    tolerated = max(_DISPUTE_PER_USUAL**2 * float(np.median(dispute[is_tissue])), _LEAST_DISPUTE**2)
    return np.asarray(1 / (1 + np.square(dispute / tolerated)))


def _second_stacks_part(difference: Array, first_step: Array, second_step: Array) -> Array:
    """Filter the difference between the stacks by first's error / (first's error + second's error)."""
    # Padding keeps one end of the scan from wrapping around to the other.
    reach = np.ceil(2 * np.maximum(first_step, np.abs(second_step))).astype(int)
    shape = [scipy.fft.next_fast_len(size, real=True) for size in (difference.shape + reach).tolist()]
    frequencies = np.meshgrid(
        scipy.fft.fftfreq(shape[0]),
        scipy.fft.fftfreq(shape[1]),
        scipy.fft.rfftfreq(shape[2]),
        indexing="ij",
        sparse=True,
    )
    first_error, second_error = (_error_at(frequencies, step) for step in (first_step, second_step))
    weights = first_error / (first_error + second_error)
    filtered = scipy.fft.irfftn(scipy.fft.rfftn(difference, shape) * weights, shape)
    return np.asarray(filtered[tuple(slice(size) for size in difference.shape)])


def _error_at(frequencies: Sequence[Array], step: Array) -> Array:
    """A stack's squared error at each frequency, over that of a plain guess."""
    cycles_per_slice = sum((along * length).astype(np.float32) for along, length in zip(frequencies, step, strict=True))
    fineness = np.square(np.square(cycles_per_slice / _HALF_GUESSED_FREQUENCY))
    return np.asarray(_LEAST_ERROR + fineness / (1 + fineness))
