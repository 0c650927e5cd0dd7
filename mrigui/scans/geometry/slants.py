"""Cutting a plane that does not follow the voxels, fast enough to scroll through."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.geometry.sections import Plane
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array


@dataclass(frozen=True, eq=False)
class Slant:
    """How a tilted plane passes through a volume, with one pixel for each column of voxels that it pierces.

    Values are interpolated along those columns alone, which takes two look-ups for a pixel and not eight. The picture
    is a parallelogram in the plane, and whatever draws it does the rest of the interpolation.
    """

    axes: tuple[int, int, int]
    """The stored axes of the picture's rows, of its columns, and along which it is interpolated."""
    per_index: Array
    """The step in the plane's coordinates for one voxel along each of `axes`, in columns."""
    origin: Array
    """The first voxel, in the plane's coordinates."""
    heights: Array
    """For each pixel, the fractional index along the last of `axes` at which the plane lies at depth 0."""

    @classmethod
    def of(cls, volume: Volume, plane: Plane) -> "Slant":
        per_index = plane.axes @ volume.affine[:3, :3]
        across = int(np.abs(per_index[2] / volume.spacing).argmax())
        # The columns run along the axis that is closer together in memory.
        down, along = sorted({0, 1, 2} - {across}, key=lambda axis: -abs(volume.voxels.strides[axis]))
        per_index = per_index[:, [down, along, across]]
        origin = plane.project(volume.affine[:3, 3])
        rows, columns = np.ogrid[: volume.shape[down], : volume.shape[along]]
        heights = -(origin[2] + per_index[2, 0] * rows + per_index[2, 1] * columns) / per_index[2, 2]
        return cls((down, along, across), per_index, origin, heights.astype(np.float32))

    def pixels(self, voxels: Array, depth: float, nearest: bool) -> Array:
        """The picture of one frame's voxels at a depth. Outside them it is NaN or, with `nearest`, zero."""
        stack = voxels.transpose(self.axes)
        last = stack.shape[2] - 1
        heights = self.heights + np.float32(depth / self.per_index[2, 2])
        outside = np.abs(heights - last / 2) > (last + 1) / 2
        np.clip(heights, 0, last, out=heights)
        if nearest:
            labels = _picked(stack, (heights + 0.5).astype(np.intp))
            labels[outside] = 0
            return labels
        floor = np.floor(heights)
        lower = floor.astype(np.intp)
        below = _picked(stack, lower).astype(np.float32, copy=False)
        above = _picked(stack, np.minimum(lower + 1, last))
        with np.errstate(invalid="ignore"):
            pixels = below + (heights - floor) * (above - below)
        pixels[outside] = np.nan
        return np.asarray(pixels)

    def placement(self, depth: float) -> Array:
        """The picture in the plane, in rows: the steps for one column and for one row, and its outer corner."""
        per_depth = self.per_index[:2, 2] / self.per_index[2, 2]
        per_row, per_column = (self.per_index[:2, axis] - per_depth * self.per_index[2, axis] for axis in range(2))
        first_centre = self.origin[:2] + per_depth * (depth - self.origin[2])
        return np.array([per_column, per_row, first_centre - (per_column + per_row) / 2])


def _picked(stack: Array, heights: Array) -> Array:
    """One voxel of each column. Where the voxels lie in one block of memory, a flat look-up is faster."""
    rows, columns = np.ogrid[: stack.shape[0], : stack.shape[1]]
    in_memory_order = stack.transpose(np.argsort(stack.strides)[::-1])
    if not in_memory_order.flags.c_contiguous:
        return np.asarray(stack[rows, columns, heights])
    per_row, per_column, per_height = (stride // stack.itemsize for stride in stack.strides)
    places = heights * per_height
    places += rows * per_row
    places += columns * per_column
    return np.asarray(in_memory_order.reshape(-1).take(places))
