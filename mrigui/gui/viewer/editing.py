"""Painting on a label map, with undo and redo."""

import numpy as np

from mrigui.scans.geometry.sections import Plane
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array

_Change = tuple[tuple[Array, ...], Array]
"""Voxel indices, and the values that they had."""


def voxels_under_brush(volume: Volume, plane: Plane, start: Array, end: Array, radius: float) -> Array:
    """The voxels that the plane cuts within `radius` mm of a line in it, and always the one at its end."""
    ends, reach = volume.to_index(np.array([start, end])), radius / volume.spacing + 1
    low, high = (
        np.clip(bound, 0, volume.shape).astype(int) for bound in (ends.min(0) - reach, ends.max(0) + reach + 1)
    )
    indices = np.indices(high - low).reshape(3, -1).T + low
    offsets, line = plane.project(volume.to_world(indices) - start), plane.project(end - start)[:2]
    along = np.clip(offsets[:, :2] @ line / max(line @ line, 1e-12), 0, 1)
    near = np.linalg.norm(offsets[:, :2] - along[:, None] * line, axis=1) <= radius
    half_thickness = np.abs(plane.axes[2] @ volume.affine[:3, :3]).sum() / 2
    in_plane = (offsets[:, 2] > -half_thickness) & (offsets[:, 2] <= half_thickness)
    return np.asarray(indices[near & in_plane | (indices == np.floor(ends[1] + 0.5)).all(1)])


class Edits:
    def __init__(self) -> None:
        self.done: list[list[_Change]] = []
        self.undone: list[list[_Change]] = []
        self.saved_at: object = None
        """The last stroke that is in a file."""
        self._stroke: list[_Change] = []

    @property
    def latest(self) -> object:
        return self.done[-1] if self.done else None

    @property
    def unsaved(self) -> bool:
        return self.latest is not self.saved_at

    def begin_stroke(self) -> None:
        self._stroke = []

    def paint(self, voxels: Array, indices: Array, value: int) -> None:
        where = tuple(indices[voxels[tuple(indices.T)] != value].T)
        if where[0].size:
            if not self._stroke:
                self.done.append(self._stroke)
                self.undone.clear()
            self._stroke.append((where, voxels[where]))
            voxels[where] = value

    def undo(self, voxels: Array) -> None:
        self._move(voxels, self.done, self.undone)

    def redo(self, voxels: Array) -> None:
        self._move(voxels, self.undone, self.done)

    def _move(self, voxels: Array, source: list[list[_Change]], target: list[list[_Change]]) -> None:
        """Swapping a stroke's values with the map's turns it into its own inverse."""
        self.begin_stroke()
        if source:
            target.append(stroke := source.pop())
            stroke.reverse()
            for where, values in stroke:
                voxels[where], values[...] = values.copy(), voxels[where]
