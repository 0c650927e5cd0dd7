"""Working in one axis order, whatever order a scan is stored in."""

from dataclasses import dataclass
from typing import Protocol

import nibabel as nib
import numpy as np

from mrigui.scans.voxels import Array, Region

THICK_SLICE_RATIO = 1.3
_THIN_SLAB_SLICES = 8
"""A scan with fewer voxels than this along an axis is a thin slab."""
_SUPERIOR = 2


class OnGrid(Protocol):
    """Anything with a voxel grid in the world, such as a volume."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def affine(self) -> Array: ...

    @property
    def spacing(self) -> Array: ...


@dataclass(frozen=True)
class AxisOrder:
    """A lossless change of axes: working axis `i` is stored axis `axes[i]`, reversed if `flips[i]`."""

    axes: tuple[int, ...]
    flips: tuple[bool, ...]
    stored_shape: tuple[int, ...]

    @classmethod
    def ras(cls, volume: OnGrid) -> "AxisOrder":
        """The order nearest to right, anterior, superior."""
        world_axis, sign = nib.io_orientation(volume.affine).T
        axes = tuple(int(axis) for axis in np.argsort(world_axis))
        return cls(axes, tuple(bool(sign[axis] < 0) for axis in axes), volume.shape)

    @classmethod
    def towards(cls, volume: OnGrid, letters: str) -> "AxisOrder":
        """The order nearest to three of R, L, A, P, S and I."""
        ras = cls.ras(volume)
        axes = []
        flips = []
        for letter in letters:
            world_axis, backwards = divmod("RLAPSI".index(letter), 2)
            axes.append(ras.axes[world_axis])
            flips.append(ras.flips[world_axis] != bool(backwards))
        return cls(tuple(axes), tuple(flips), volume.shape)

    @classmethod
    def slices_first(cls, volume: OnGrid) -> "AxisOrder":
        """The order that starts with the axis across the slices.

        That is the short axis of a thin slab, or the coarse axis of thick slices. Otherwise the slices are axial.
        """
        ras = cls.ras(volume)
        spacing = volume.spacing[list(ras.axes)]
        shape = np.take(volume.shape, ras.axes)
        if shape.min() < _THIN_SLAB_SLICES:
            across = _SUPERIOR - int(shape[::-1].argmin())  # of two that are as short, the later one
        elif has_thick_slices(volume):
            across = int(spacing.round(3).argmax())
        else:
            across = _SUPERIOR
        in_plane = [axis for axis in (2, 1, 0) if axis != across]
        order = [across, *in_plane]
        axes = tuple(ras.axes[axis] for axis in order)
        flips = tuple(ras.flips[axis] for axis in order)
        return cls(axes, flips, volume.shape)

    def view(self, stored: Array) -> Array:
        """A view in working order: writing to it writes to `stored`."""
        moved = stored.transpose(*self.axes, *range(3, stored.ndim))
        return moved[tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)]

    def index(self, stored_index: Array) -> Array:
        """Where a stored voxel is in working order."""
        moved = np.take(stored_index, self.axes)
        return np.where(self.flips, np.take(self.stored_shape, self.axes) - 1 - moved, moved)

    def stored_region(self, region: Region) -> Region:
        """Where a region in working order is in the stored array."""
        stored = [slice(0)] * 3
        for part, axis, flip in zip(region, self.axes, self.flips, strict=True):
            size = self.stored_shape[axis]
            stored[axis] = slice(size - part.stop, size - part.start) if flip else part
        return tuple(stored)


def has_thick_slices(volume: OnGrid) -> bool:
    """Whether the voxels are clearly longer along one axis than along the others."""
    return bool(volume.spacing.max() > THICK_SLICE_RATIO * np.median(volume.spacing))
