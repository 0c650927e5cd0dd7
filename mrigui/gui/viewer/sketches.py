"""Figures while the mouse is drawing or moving them. Points are in the plane's coordinates."""

from dataclasses import replace

import numpy as np

from mrigui.gui.viewer.figures import Grip
from mrigui.scans.geometry.sections import Plane
from mrigui.scans.measures.figures import Figure, Shape, world_point
from mrigui.scans.voxels import Array

_LEAST_PIXELS = 3
"""A drag that is shorter than this was a click."""
_TWO_LINES = (Shape.DIAMETERS, Shape.ANGLE)


class Sketch:
    """A new figure. Each of its lines is one drag, except that an angle's second arm follows the mouse to a click."""

    def __init__(self, shape: Shape, plane: Plane, depth: float, pixel_size: float) -> None:
        self.shape = shape
        self._depth = depth
        self._plane = plane
        self._least = _LEAST_PIXELS * pixel_size
        self._first_line: list[Array] = []
        self._dragged: list[Array] = []

    def drag_to(self, point: Array) -> None:
        if self.shape is not Shape.FREEHAND or not self._dragged:
            self._dragged = [*self._dragged[:1], point]
        elif np.linalg.norm(point - self._dragged[-1]) >= self._least / 2:
            self._dragged.append(point)

    def hover_at(self, point: Array) -> None:
        if self.shape is Shape.ANGLE and self._first_line:
            self._dragged = [point]

    def release(self) -> bool:
        """End a drag, and say whether the sketch is over. `figure` is then None if it came to nothing."""
        if self._first_line:
            if self.figure and self.figure.shape is self.shape:
                return True
        elif self.shape in _TWO_LINES and self.figure:
            self._first_line = self._dragged
        else:
            return True
        self._dragged = []
        return False

    @property
    def figure(self) -> Figure | None:
        """What has been drawn so far. A figure of two lines is a length until it has the second."""
        if self._first_line:
            second = self._second_line()
            return self._made(self.shape if second else Shape.LENGTH, [*self._first_line, *second])
        if not self._dragged:
            return None
        size = np.ptp(self._dragged, axis=0)
        is_region = self.shape in (Shape.ELLIPSE, Shape.FREEHAND)
        if (size.min() if is_region else size.max()) < self._least:
            return None
        if self.shape is Shape.FREEHAND and len(self._dragged) < 3:
            return None
        return self._made(self.shape if is_region else Shape.LENGTH, self._dragged)

    def _second_line(self) -> list[Array]:
        """The points that follow the first line's, or none while they would make no line."""
        if not self._dragged:
            return []
        start, end = self._first_line
        if self.shape is Shape.ANGLE:
            return self._dragged[-1:] if np.linalg.norm(self._dragged[-1] - end) >= self._least else []
        along_x, along_y = (end - start) / np.linalg.norm(end - start)
        across = np.array([-along_y, along_x])
        reach = (self._dragged[-1] - self._dragged[0]) @ across
        return [self._dragged[0], self._dragged[0] + reach * across] if abs(reach) >= self._least else []

    def _made(self, shape: Shape, points: list[Array]) -> Figure:
        in_plane = np.column_stack([points, np.full(len(points), self._depth)])
        return Figure.of(shape, self._plane.to_world(in_plane), self._plane)


def moved(grip: Grip, shift: Array) -> Figure:
    """A held figure after the mouse has gone so far in the world. It stays in its own slice."""
    figure = grip.measurement.figure
    normal = figure.plane.axes[2]
    points = np.array(figure.points)
    points[slice(None) if grip.handle is None else grip.handle] += shift - (shift @ normal) * normal
    return replace(figure, points=tuple(map(world_point, points)))
