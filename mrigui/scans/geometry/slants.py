"""Cutting a plane that does not follow the voxels, fast enough to scroll through."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.geometry.sections import Plane
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_BAND_PIXELS = 32_768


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
        columns = _Columns(voxels.transpose(self.axes))
        shift = np.float32(depth / self.per_index[2, 2])
        pixels = np.empty(self.heights.shape, voxels.dtype if nearest else np.float32)
        # A band of rows at a time, so that the steps work in the processor's cache.
        band = max(1, _BAND_PIXELS // np.size(pixels, 1))
        for first in range(0, len(pixels), band):
            rows = slice(first, first + band)
            heights = self.heights[rows] + shift
            outside = (heights < -0.5) | (heights > columns.last + 0.5)
            heights.clip(0, columns.last, out=heights)
            if nearest:
                pixels[rows] = columns.at(rows, np.floor(heights + 0.5))
            else:
                columns.interpolate(rows, heights, pixels[rows])
            pixels[rows][outside] = 0 if nearest else np.nan
        return pixels

    def placement(self, depth: float) -> Array:
        """The picture in the plane, in rows: the steps for one column and for one row, and its outer corner."""
        per_depth = self.per_index[:2, 2] / self.per_index[2, 2]
        per_row, per_column = (self.per_index[:2, axis] - per_depth * self.per_index[2, axis] for axis in range(2))
        first_centre = self.origin[:2] + per_depth * (depth - self.origin[2])
        return np.array([per_column, per_row, first_centre - (per_column + per_row) / 2])


class _Columns:
    """A volume's voxels as one flat array in which each column can be found, since a flat look-up is the fastest."""

    def __init__(self, stack: Array) -> None:
        steps = np.array(stack.strides) // stack.itemsize
        reaches = steps * (np.array(stack.shape) - 1)
        lowest = stack[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
        # From the first voxel in memory to the last, with whatever lies between, such as other frames.
        self._flat = np.lib.stride_tricks.as_strided(lowest, (np.abs(reaches).sum() + 1,), (stack.itemsize,))
        self._row_starts = np.arange(stack.shape[0])[:, None] * steps[0] - reaches[reaches < 0].sum()
        self._column_starts = np.arange(stack.shape[1]) * steps[1]
        self._per_height = int(steps[2])
        self.last = int(stack.shape[2]) - 1

    def _places(self, rows: slice, heights: Array) -> Array:
        places = heights.astype(np.intp)
        places *= self._per_height
        places += self._row_starts[rows]
        places += self._column_starts
        return places

    def at(self, rows: slice, heights: Array) -> Array:
        """The voxel of each column of these rows at a whole height."""
        return np.asarray(self._flat.take(self._places(rows, heights)))

    def interpolate(self, rows: slice, heights: Array, pixels: Array) -> None:
        """Fill `pixels` with the value of each column at a height that lies within it."""
        lower = np.floor(heights)
        lower.clip(0, max(self.last - 1, 0), out=lower)
        places = self._places(rows, lower)
        below = self._flat.take(places).astype(np.float32, copy=False)
        places += self._per_height if self.last else 0
        pixels[:] = self._flat.take(places)
        with np.errstate(invalid="ignore"):
            pixels -= below
            pixels *= heights - lower
            pixels += below
