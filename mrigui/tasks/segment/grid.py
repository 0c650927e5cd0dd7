"""The grid on which a network sees a scan."""

from dataclasses import dataclass

import numpy as np

from mrigui.scans.geometry.resampling import along_axes
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array, Region


@dataclass(frozen=True)
class WorkingGrid:
    """A box of a scan in the model's axis order, at the model's spacing. Its first voxel is the box's first."""

    order: AxisOrder
    box: Region
    step: Array
    """How many of the scan's voxels make one working voxel, along each axis."""

    @property
    def corner(self) -> Array:
        return np.array([part.start for part in self.box])

    @property
    def box_shape(self) -> Array:
        return np.array([part.stop - part.start for part in self.box])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.round((self.box_shape - 1) / self.step + 1).astype(int).tolist())

    def sample(self, cropped: Array, nearest: bool = False) -> Array:
        """Resample an array that fills the box onto this grid."""
        positions = [np.arange(size) * step for size, step in zip(self.shape, self.step, strict=True)]
        return along_axes(cropped, positions, nearest)

    def back(self, part: Region, values: Array) -> tuple[Region, Array]:
        """Take the values of a part of this grid back to the scan's grid.

        Returns the scan's voxels that lie in that part, in working axis order, and `values` interpolated there.
        """
        region = []
        positions = []
        for piece, whole, size, step in zip(part, self.box, self.shape, self.step, strict=True):
            on_this_grid = np.arange(whole.stop - whole.start) / step
            nearest = np.minimum(np.floor(on_this_grid + 0.5), size - 1)
            first, last = np.searchsorted(nearest, (piece.start, piece.stop))
            region.append(slice(whole.start + int(first), whole.start + int(last)))
            positions.append(on_this_grid[first:last] - piece.start)
        return tuple(region), along_axes(values, positions)
