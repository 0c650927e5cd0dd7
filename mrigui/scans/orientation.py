"""Working in one axis order, whatever order a scan is stored in."""

from dataclasses import dataclass
from typing import Protocol

import nibabel as nib
import numpy as np

from mrigui.scans.voxels import Array, Region

THICK_SLICE_RATIO = 1.3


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
        wanted = [divmod("RLAPSI".index(letter), 2) for letter in letters]
        flips = tuple(ras.flips[axis] != bool(backwards) for axis, backwards in wanted)
        return cls(tuple(ras.axes[axis] for axis, _ in wanted), flips, volume.shape)

    @classmethod
    def slices_first(cls, volume: OnGrid) -> "AxisOrder":
        """The axis across the slices first: that of a thin slab or of thick slices, else the axial one."""
        ras = cls.ras(volume)
        spacing, shape = volume.spacing[list(ras.axes)], np.take(volume.shape, ras.axes)
        across = 2
        if shape.min() < 8:
            across = 2 - int(shape[::-1].argmin())
        elif has_thick_slices(volume):
            across = int(spacing.round(3).argmax())
        order = [across, *(axis for axis in (2, 1, 0) if axis != across)]
        return cls(tuple(ras.axes[i] for i in order), tuple(ras.flips[i] for i in order), volume.shape)

    def view(self, stored: Array) -> Array:
        """A view in working order: writing to it writes to `stored`."""
        moved = stored.transpose(*self.axes, *range(3, stored.ndim))
        return moved[tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)]

    def index(self, stored_index: Array) -> Array:
        moved = np.take(stored_index, self.axes)
        return np.where(self.flips, np.take(self.stored_shape, self.axes) - 1 - moved, moved)

    def stored_region(self, region: Region) -> Region:
        stored = [slice(0)] * 3
        for part, axis, flip in zip(region, self.axes, self.flips, strict=True):
            size = self.stored_shape[axis]
            stored[axis] = slice(size - part.stop, size - part.start) if flip else part
        return tuple(stored)


def has_thick_slices(volume: OnGrid) -> bool:
    return bool(volume.spacing.max() > THICK_SLICE_RATIO * np.median(volume.spacing))
