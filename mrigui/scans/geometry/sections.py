"""Cutting planes through volumes, in world space."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array

VIEWS = ("axial", "coronal", "sagittal")
_VIEW_ACROSS_AXIS = ("sagittal", "coronal", "axial")
_LONGEST_RESAMPLED_SIDE = 768
_SECOND_LETTER_ABOVE = 0.26  # a tilt of 15 degrees
# A plane follows the voxels if it strays from them by less than this share of a voxel, over the whole volume.
_LARGEST_STRAY = 0.05


class EdgeLetters(NamedTuple):
    """The patient's direction at each edge of a view, such as R, or RA where the view is oblique."""

    left: str
    right: str
    top: str
    bottom: str


@dataclass(frozen=True, eq=False)
class Plane:
    """A view's directions. Its coordinates are millimetres to the right, downwards and in depth."""

    axes: Array
    """Rows: right, down and depth, as unit vectors in RAS."""

    @classmethod
    def of(cls, view: str, basis: Array, radiological: bool = True) -> "Plane":
        """Make the plane of one of `VIEWS`.

        The columns of `basis` point right, anterior and superior. With `radiological`, the patient's right is shown
        on the left.
        """
        right, anterior, superior = basis.T
        across = -right if radiological else right
        rows = {
            "axial": (across, -anterior, superior),
            "coronal": (across, -superior, anterior),
            "sagittal": (-anterior, -superior, right),
        }
        return cls(np.array(rows[view]))

    def project(self, world: Array) -> Array:
        """Convert RAS positions to the plane's coordinates."""
        return np.asarray(world @ self.axes.T)

    def depth_at(self, world: Array) -> float:
        """Give the depth of one RAS position.

        It works in plain numbers, as does all that a notch of the wheel computes: NumPy's overhead would be most of it.
        """
        x, y, z = world.tolist()
        right, anterior, superior = self._normal
        return float(x * right + y * anterior + z * superior)

    @cached_property
    def _normal(self) -> list[float]:
        return list(map(float, self.axes[2]))

    def to_world(self, coordinates: Array) -> Array:
        """Convert the plane's coordinates to RAS positions."""
        return np.asarray(coordinates @ self.axes)

    @property
    def view(self) -> str:
        """The one of `VIEWS` that it is nearest to."""
        return _VIEW_ACROSS_AXIS[int(np.abs(self.axes[2]).argmax())]

    def letters(self) -> EdgeLetters:
        """Name the patient's direction at each edge of the view."""
        right, down, _ = self.axes
        return EdgeLetters(_letters(-right), _letters(right), _letters(-down), _letters(down))


def _letters(direction: Array) -> str:
    """Name a direction by its main axis, and by any other that it clearly leans towards."""
    letters = ""
    for axis in np.argsort(-np.abs(direction)):
        if abs(direction[axis]) > _SECOND_LETTER_ABOVE:
            letters += "RAS"[axis] if direction[axis] > 0 else "LPI"[axis]
    return letters


def basis_of(volume: Volume) -> Array:
    """Find unit columns near right, anterior and superior that follow the scan's own slices, however oblique."""
    # QR takes out the voxel size and any shear. It may flip an axis, which the triangle's diagonal shows.
    orthogonal, triangle = np.linalg.qr(volume.affine[:3, :3])
    stored_axes = orthogonal * np.sign(np.diag(triangle))
    order = AxisOrder.ras(volume)
    return np.asarray(stored_axes[:, order.axes] * np.where(order.flips, -1, 1))


def acquired_view(volume: Volume) -> str:
    """The one of `VIEWS` that shows a scan's slices as they were measured. For a 3D scan it is the axial one."""
    is_flat = min(volume.shape) == 1
    if not is_flat and not has_thick_slices(volume):
        return "axial"
    across_slices = int(np.argmin(volume.shape) if is_flat else np.argmax(volume.spacing))
    return _VIEW_ACROSS_AXIS[AxisOrder.ras(volume).axes.index(across_slices)]


@dataclass(frozen=True)
class Cut:
    """How one plane passes through one volume: the grid of its pictures, and the depths of its slices."""

    plane: Plane
    low: Array
    """The outer corner of the volume's bounding box, in the plane's coordinates."""
    step: Array
    """Millimetres from one column, one row and one slice to the next."""
    count: tuple[int, ...]
    """The numbers of columns, rows and slices."""
    order: AxisOrder | None
    """Right, down and depth as stored axes, where the plane follows the voxels and nothing needs resampling."""

    @classmethod
    def of(cls, volume: Volume, plane: Plane) -> "Cut":
        """Work out the cut: on the volume's own voxels where the plane follows them, else on square pixels."""
        corner_indices = np.array(list(np.ndindex(2, 2, 2))) * volume.shape - 0.5
        corners = plane.project(volume.to_world(corner_indices))
        low = corners.min(axis=0)
        size = np.ptp(corners, axis=0)
        # Millimetres to the right, downwards and in depth (rows) for one voxel along each stored axis (columns).
        per_index = plane.axes @ volume.affine[:3, :3]
        nearest_axes = tuple(int(axis) for axis in np.abs(per_index / volume.spacing).argmax(axis=1))
        count = np.take(volume.shape, nearest_axes)
        signed_steps = per_index[range(3), nearest_axes]
        tolerance = _LARGEST_STRAY * volume.spacing.min()
        if len(set(nearest_axes)) == 3 and np.allclose(size, np.abs(signed_steps) * count, rtol=0, atol=tolerance):
            flips = tuple(bool(step < 0) for step in signed_steps)
            order = AxisOrder(nearest_axes, flips, volume.shape)
            return cls(plane, low, size / count, tuple(count.tolist()), order)
        pixel = max(volume.spacing.min(), size[:2].max() / _LONGEST_RESAMPLED_SIDE)
        thickness = volume.spacing[nearest_axes[2]]
        count = np.maximum(1, np.round(size / [pixel, pixel, thickness])).astype(int)
        return cls(plane, low, size / count, tuple(count.tolist()), None)

    def in_slices_of(self, other: "Cut") -> "Cut":
        """This cut with its slices at the depths of another's in the same plane, and as far as its own volume goes."""
        first = other.slice_at(self.low[2])
        last = other.slice_at(self.low[2] + self.size[2] - other.step[2] * _LARGEST_STRAY)
        low = np.array([*self.low[:2], other.low[2] + first * other.step[2]])
        step = np.array([*self.step[:2], other.step[2]])
        return replace(self, low=low, step=step, count=(*self.count[:2], max(1, last - first + 1)), order=None)

    @property
    def size(self) -> Array:
        """The bounding box's width, height and depth, in millimetres."""
        return np.asarray(self.step * self.count)

    def slice_at(self, depth: float) -> int:
        """Give the number of the slice at a depth. It is out of range where the plane misses the volume."""
        first, thickness = self._depths
        return int((depth - first) // thickness)

    def depth_of(self, index: int) -> float:
        """Give the depth of a slice's middle."""
        first, thickness = self._depths
        return first + (index + 0.5) * thickness

    @cached_property
    def _depths(self) -> tuple[float, float]:
        """The depth at which the first slice begins, and a slice's thickness, as plain numbers."""
        return float(self.low[2]), float(self.step[2])

    def pixels(self, volume: Volume, depth: float, frame: int = 0, nearest: bool = False) -> Array | None:
        """Take the picture at a depth, with its rows from the top, of the volume that this cut was made for.

        There is none where the plane misses the volume.
        """
        index = self.slice_at(depth)
        if not 0 <= index < self.count[2]:
            return None
        if self.order is None:
            return self.resample(volume, depth, frame, nearest)
        return self.order.view(volume.frame(frame))[:, :, index].swapaxes(0, 1)

    def resample(self, volume: Volume, depth: float, frame: int = 0, nearest: bool = False) -> Array:
        """Sample any volume on this cut's grid, with NaN outside it. Labels always come from the nearest voxel."""
        indices = self._indices_in(volume, depth)
        voxels = volume.frame(frame)
        order = 0 if nearest or volume.kind is Kind.LABELS else 1

        def sample(values: Array) -> Array:
            return np.asarray(scipy.ndimage.map_coordinates(values, indices, np.float32, order, mode="nearest"))

        is_colour = voxels.ndim == 4
        pixels = np.stack([sample(voxels[..., band]) for band in range(3)], -1) if is_colour else sample(voxels)
        far_edges = np.reshape(volume.shape, (3, 1, 1)) - 0.5
        outside = ((indices < -0.5) | (indices > far_edges)).any(axis=0)
        pixels[outside] = np.nan
        return pixels

    def _indices_in(self, volume: Volume, depth: float) -> Array:
        """Find each pixel's fractional index in a volume, as (3, rows, columns)."""
        first_centre = self.low + self.step / 2
        first_pixel = self.plane.to_world(np.array([first_centre[0], first_centre[1], depth]))
        to_neighbours = self.plane.axes[:2] * self.step[:2, None]
        origin, right, below = volume.to_index(first_pixel + np.vstack([np.zeros(3), to_neighbours]))
        per_column = right - origin
        per_row = below - origin
        rows, columns = np.ogrid[: self.count[1], : self.count[0]]
        return np.array([origin[axis] + per_row[axis] * rows + per_column[axis] * columns for axis in range(3)])


def value_at(volume: Volume, world: Array, frame: int = 0) -> Array | None:
    """Read the voxel nearest to a world position. Outside the volume there is none."""
    index = np.floor(volume.to_index(world) + 0.5).astype(int)
    is_inside = ((index >= 0) & (index < volume.shape)).all()
    return np.asarray(volume.frame(frame)[tuple(index)]) if is_inside else None
