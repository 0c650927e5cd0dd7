"""Bringing slices that are unevenly spaced or sheared onto a square grid, each at its own position."""

from dataclasses import replace

import numpy as np

from mrigui.scans.formats.dicom_stacks.layout import SliceLayout
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

_EVENED = "It was brought to even spacing, so some slices are interpolated, not measured."
_SAME_SLICE = 0.005
"""How near, in slices, a new slice must be to a measured one to be a copy of it."""


def regridded(volume: Volume, layout: SliceLayout, source: object) -> Volume:
    """Put a volume's slices where the layout has them, with a note on any resampling.

    The slices are along its third axis, and the first one is in place, at either end of the layout. The directions of
    the axes stay as they are, and so diffusion directions still hold.
    """
    offsets = layout.positions - layout.positions[0]
    if starts_at_far_end(volume, layout):
        offsets = layout.positions[::-1] - layout.positions[-1]
    distances = np.abs(offsets @ layout.normal)
    affine = volume.affine.copy()
    affine[:3, 2] = layout.normal * (offsets[-1] @ layout.normal) / (len(offsets) - 1)
    placed = replace(volume, affine=affine, header=None)
    if layout.is_sheared:
        note = f"The slices are sheared by up to {layout.shear:.1f} mm, and were resampled to a square grid."
        placed = _unsheared(placed, offsets, source).noting(note)
    if layout.is_uneven:
        placed = _evenly_spaced(placed, distances, source).noting(layout.unevenness(), _EVENED)
    if volume.kind is Kind.COLOUR:
        placed = replace(placed, voxels=np.rint(placed.voxels).astype(np.uint8))
    return placed


def starts_at_far_end(volume: Volume, layout: SliceLayout) -> bool:
    """Whether the volume's first voxel is nearer to the layout's last slice than to its first."""
    to_first, to_last = np.abs(layout.depths[[0, -1]] - volume.affine[:3, 3] @ layout.normal)
    return bool(to_last < to_first)


def _unsheared(volume: Volume, offsets: Array, source: object) -> Volume:
    """Move each slice in its plane by its offset from the first, on a grid that is widened to hold them all."""
    from scipy import ndimage  # imported here, since few scans need it

    shifts = np.linalg.solve(volume.affine[:3, :3], offsets.T)[:2].T.round(2)
    before = np.ceil(-shifts.min(axis=0)).astype(int)
    after = np.ceil(shifts.max(axis=0)).astype(int)
    check_shape((*(volume.shape[:2] + before + after), *volume.voxels.shape[2:]), source)
    margins = [*zip(before, after, strict=True), *[(0, 0)] * (volume.voxels.ndim - 2)]
    background = float(np.nanmin(volume.voxels))
    voxels = np.pad(volume.voxels.astype(np.float32), margins, constant_values=background)
    for index, shift in enumerate(shifts):
        along_each_axis = (*shift, 0)[: voxels.ndim - 1]
        voxels[:, :, index] = ndimage.shift(voxels[:, :, index], along_each_axis, order=1, mode="nearest")
    affine = volume.affine.copy()
    affine[:3, 3] -= affine[:3, :2] @ before
    return replace(volume, voxels=voxels, affine=affine)


def _evenly_spaced(volume: Volume, distances: Array, source: object) -> Volume:
    """Bring slices at these distances from the first to the spacing of the closest two, by linear interpolation."""
    gaps = np.diff(distances)
    step = max(gaps.min(), np.median(gaps) / 4)  # two slices that nearly coincide must not multiply all the others
    count = round(distances[-1] / step) + 1
    check_shape((*volume.shape[:2], count, volume.frames), source)
    new_distances = np.linspace(0, distances[-1], count)
    indices = np.interp(new_distances, distances, np.arange(len(distances)))
    is_measured = np.abs(indices - indices.round()) < _SAME_SLICE
    indices[is_measured] = indices[is_measured].round()
    affine = volume.affine.copy()
    affine[:3, 2] *= (len(distances) - 1) / (count - 1)
    return replace(volume, voxels=_slices_at(volume.voxels, indices), affine=affine)


def _slices_at(voxels: Array, indices: Array) -> Array:
    """The slices at fractional indices along the third axis, by linear interpolation."""
    below = indices.astype(int)
    above = np.ceil(indices).astype(int)
    share = (indices % 1).astype(np.float32)
    if voxels.ndim == 4:
        share = share[:, None]
    return np.asarray(voxels[:, :, below] * (1 - share) + voxels[:, :, above] * share, np.float32)
