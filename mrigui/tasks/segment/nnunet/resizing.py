"""nnU-Net's resampling: the box keeps its outer edges, and thick slices are repeated or dropped, never mixed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.grid import WorkingGrid

_THICK_RATIO = 3
"""Slices are thick if a voxel's longest side is over this many times its shortest."""
_CUBIC = 3


@dataclass(frozen=True)
class ResizedGrid(WorkingGrid):
    """A working grid that fills its box from edge to edge."""

    thick_axis: int | None
    """The axis along which the nearest slice is taken, on the way to this grid."""
    thick_axis_back: int | None
    """The same on the way back. They differ if the scan and the model have thick slices in different directions."""

    @classmethod
    def between(cls, order: AxisOrder, box: Region, spacing: Array, wanted: Array) -> Self:
        """The grid that takes a box from its own `spacing` to about the `wanted` one."""
        box_shape = np.array([part.stop - part.start for part in box])
        shape = np.maximum(np.round(spacing / wanted * box_shape), 1)
        return cls(order, box, box_shape / shape, _thick_axis(spacing, wanted), _thick_axis(wanted, spacing))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.round(self.box_shape / self.step).astype(int).tolist())

    def sample(self, cropped: Array, nearest: bool = False) -> Array:
        """Resample a 3D array that fills the box onto this grid, with cubic splines that stay within its range."""
        if nearest:
            return along_axes(cropped, list(map(_nearest, cropped.shape, self.shape)))
        smooth_axes = tuple(axis for axis in range(3) if axis != self.thick_axis)
        resized = cropped
        for axis in smooth_axes:
            resized = _by_spline(resized, axis, self.shape[axis])
        resized = resized.clip(cropped.min(smooth_axes, keepdims=True), cropped.max(smooth_axes, keepdims=True))
        if self.thick_axis is None:
            return resized
        return resized.take(_nearest(cropped.shape[self.thick_axis], self.shape[self.thick_axis]), self.thick_axis)

    def back(self, part: Region, values: Array) -> tuple[Region, Array]:
        region = []
        positions = []
        for axis, (piece, whole, size) in enumerate(zip(part, self.box, self.shape, strict=True)):
            length = whole.stop - whole.start
            nearest = _nearest(size, length)
            on_this_grid = nearest if axis == self.thick_axis_back else _centres(size, length)
            first, last = np.searchsorted(nearest, (piece.start, piece.stop))
            region.append(slice(whole.start + int(first), whole.start + int(last)))
            positions.append(on_this_grid[first:last] - piece.start)
        return tuple(region), along_axes(values, positions)


def _thick_axis(*spacings: Array) -> int | None:
    """The axis across the slices of the first spacing that has thick ones, unless two of its sides are as long."""
    for spacing in spacings:
        if spacing.max() / spacing.min() > _THICK_RATIO:
            longest = np.flatnonzero(spacing == spacing.max())
            return int(longest[0]) if len(longest) == 1 else None
    return None


def _centres(old: int, new: int) -> Array:
    """Where the centres of `new` voxels lie among the `old` ones that cover the same length."""
    return np.asarray(old / new * (np.arange(new) + 0.5) - 0.5)


def _nearest(old: int, new: int) -> Array:
    return np.asarray(np.floor(_centres(old, new) + 0.5).astype(int))


def _by_spline(voxels: Array, axis: int, length: int) -> Array:
    """Resize one axis. That is linear in the voxels, and as a matrix product it is far faster than a 3D spline."""
    old = voxels.shape[axis]
    if old == length:
        return voxels
    matrix = scipy.ndimage.zoom(np.eye(old), (1, length / old), order=_CUBIC, mode="nearest", grid_mode=True)
    # Weights far from the diagonal would be denormal numbers, which make a product slow.
    matrix[np.abs(matrix) < np.finfo(np.float32).eps ** 2] = 0
    return np.moveaxis(np.tensordot(voxels, matrix.astype(np.float32), (axis, 0)), -1, axis)
