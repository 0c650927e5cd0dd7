"""Cutting planes through volumes, in world space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

VIEWS = ("axial", "coronal", "sagittal")
_LONGEST_RESAMPLED_SIDE = 768
_SECOND_LETTER_ABOVE = 0.26  # a tilt of 15 degrees


@dataclass(frozen=True, eq=False)
class Plane:
    """A view's directions. Its coordinates are millimetres to the right, downwards and in depth."""

    axes: Array
    """Rows: right, down and depth, as unit vectors in RAS."""

    @classmethod
    def of(cls, view: str, basis: Array, radiological: bool = True) -> "Plane":
        right, anterior, superior = basis.T
        across = -right if radiological else right
        rows = {
            "axial": (across, -anterior, superior),
            "coronal": (across, -superior, anterior),
            "sagittal": (-anterior, -superior, right),
        }
        return cls(np.array(rows[view]))

    def project(self, world: Array) -> Array:
        return np.asarray(world @ self.axes.T)

    def depth_at(self, world: Array) -> float:
        """In plain numbers, as is all that a notch of the wheel computes: NumPy's overhead would be most of it."""
        (x, y, z), (right, anterior, superior) = world.tolist(), self._normal
        return float(x * right + y * anterior + z * superior)

    @cached_property
    def _normal(self) -> list[float]:
        return list(map(float, self.axes[2]))

    def to_world(self, coordinates: Array) -> Array:
        return np.asarray(coordinates @ self.axes)

    def letters(self) -> tuple[str, str, str, str]:
        """The patient's direction at the left, right, top and bottom edge."""
        right, down, _ = self.axes
        return _letters(-right), _letters(right), _letters(-down), _letters(down)


def _letters(direction: Array) -> str:
    axes = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > _SECOND_LETTER_ABOVE]
    return "".join(("RAS" if direction[axis] > 0 else "LPI")[axis] for axis in axes)


def basis_of(volume: Volume) -> Array:
    """Unit columns near right, anterior and superior that follow the scan's own slices, however oblique."""
    square, triangle = np.linalg.qr(volume.affine[:3, :3])
    order = AxisOrder.ras(volume)
    return np.asarray((square * np.sign(np.diag(triangle)))[:, order.axes] * np.where(order.flips, -1, 1))


@dataclass(frozen=True)
class Cut:
    """How one plane passes through one volume: the grid of its pictures, and the depths of its slices."""

    plane: Plane
    low: Array
    """The outer corner of the volume's bounding box, in the plane's coordinates."""
    step: Array
    count: tuple[int, ...]
    order: AxisOrder | None
    """Right, down and depth as stored axes, where the plane follows the voxels and nothing needs resampling."""

    @classmethod
    def of(cls, volume: Volume, plane: Plane) -> "Cut":
        corners = plane.project(volume.to_world(np.array(list(np.ndindex(2, 2, 2))) * volume.shape - 0.5))
        low, size = corners.min(axis=0), np.ptp(corners, axis=0)
        per_index = plane.axes @ volume.affine[:3, :3]
        axes = tuple(int(axis) for axis in np.abs(per_index / volume.spacing).argmax(axis=1))
        count, own = np.take(volume.shape, axes), per_index[range(3), axes]
        if len(set(axes)) == 3 and np.allclose(size, np.abs(own) * count, rtol=0, atol=0.05 * volume.spacing.min()):
            order = AxisOrder(axes, tuple(bool(value < 0) for value in own), volume.shape)
            return cls(plane, low, size / count, tuple(count.tolist()), order)
        pixel = max(volume.spacing.min(), size[:2].max() / _LONGEST_RESAMPLED_SIDE)
        count = np.maximum(1, np.round(size / [pixel, pixel, volume.spacing[axes[2]]])).astype(int)
        return cls(plane, low, size / count, tuple(count.tolist()), None)

    @property
    def size(self) -> Array:
        return np.asarray(self.step * self.count)

    def slice_at(self, depth: float) -> int:
        first, thickness = self._depths
        return int((depth - first) // thickness)

    def depth_of(self, index: int) -> float:
        first, thickness = self._depths
        return first + (index + 0.5) * thickness

    @cached_property
    def _depths(self) -> tuple[float, float]:
        return float(self.low[2]), float(self.step[2])

    def pixels(self, volume: Volume, depth: float, frame: int = 0) -> Array | None:
        """Rows from the top, of the volume that this cut was made for. None where the plane misses it."""
        index = self.slice_at(depth)
        if not 0 <= index < self.count[2]:
            return None
        if self.order is None:
            return self.resample(volume, depth, frame)
        return self.order.view(volume.frame(frame))[:, :, index].swapaxes(0, 1)

    def resample(self, volume: Volume, depth: float, frame: int = 0) -> Array:
        """Any volume on this cut's grid: NaN outside it, and by the nearest voxel for labels."""
        first = self.plane.to_world(np.array([*(self.low + self.step / 2)[:2], depth]))
        origin, right, down = volume.to_index(
            first + np.vstack([np.zeros(3), self.plane.axes[:2] * self.step[:2, None]])
        )
        rows, columns = np.ogrid[: self.count[1], : self.count[0]]
        index = np.array([o + (d - o) * rows + (r - o) * columns for o, r, d in zip(origin, right, down, strict=True)])
        voxels, order = volume.frame(frame), 0 if volume.kind is Kind.LABELS else 1

        def sample(values: Array) -> Array:
            return np.asarray(scipy.ndimage.map_coordinates(values, index, np.float32, order, mode="nearest"))

        pixels = np.stack([sample(voxels[..., band]) for band in range(3)], -1) if voxels.ndim == 4 else sample(voxels)
        pixels[((index < -0.5) | (index > np.reshape(volume.shape, (3, 1, 1)) - 0.5)).any(axis=0)] = np.nan
        return pixels


def value_at(volume: Volume, world: Array, frame: int = 0) -> Array | None:
    """The nearest voxel's value, or None outside the volume."""
    index = np.floor(volume.to_index(world) + 0.5).astype(int)
    return np.asarray(volume.frame(frame)[tuple(index)]) if ((index >= 0) & (index < volume.shape)).all() else None
