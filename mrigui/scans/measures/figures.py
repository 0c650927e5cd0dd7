"""Figures that a user draws in one slice, and what they measure: lengths, angles, and the values in a region."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from mrigui.scans.geometry.sections import Cut, Plane
from mrigui.scans.volume import Content, Kind, Volume
from mrigui.scans.voxels import Array

WorldPoint = tuple[float, float, float]

_ELLIPSE_CORNERS = 180
_SQUARE_WITHIN_DEGREES = 10


class Shape(StrEnum):
    """The kinds of figure."""

    LENGTH = "Length"
    """Two ends."""
    DIAMETERS = "Diameters"
    """The two ends of one line, then those of a line across it."""
    ANGLE = "Angle"
    """The end of one arm, the vertex, and the end of the other arm."""
    ELLIPSE = "Ellipse"
    """Two opposite corners of the box around it."""
    FREEHAND = "Freehand"
    """The corners of a closed outline."""


_POINT_COUNTS = {Shape.LENGTH: 2, Shape.DIAMETERS: 4, Shape.ANGLE: 3, Shape.ELLIPSE: 2}


@dataclass(frozen=True)
class Figure:
    """A shape in one plane through a scan, in that scan's RAS millimetres. Saved workspaces store it field by field."""

    shape: Shape
    points: tuple[WorldPoint, ...]
    axes: tuple[WorldPoint, WorldPoint, WorldPoint]
    """Those of the `Plane` that it was drawn in."""

    def __post_init__(self) -> None:
        count = _POINT_COUNTS.get(self.shape, max(len(self.points), 1))
        if len(self.points) != count or not np.isfinite([*self.points, *self.axes]).all():
            raise ValueError("a figure lacks a point")

    @classmethod
    def of(cls, shape: Shape, points: Array, plane: Plane) -> "Figure":
        """The figure with these points, one in each row."""
        right, down, depth = map(world_point, plane.axes)
        return cls(shape, tuple(map(world_point, points)), (right, down, depth))

    @property
    def plane(self) -> Plane:
        return Plane(np.array(self.axes))

    @property
    def middle(self) -> Array:
        return np.asarray(np.mean(self.points, axis=0))

    @property
    def is_region(self) -> bool:
        return self.shape in (Shape.ELLIPSE, Shape.FREEHAND)

    @property
    def strokes(self) -> list[Array]:
        """The lines that draw it, each as a row of RAS positions. That of a region ends where it began."""
        points = np.array(self.points)
        match self.shape:
            case Shape.DIAMETERS:
                return [points[:2], points[2:]]
            case Shape.ELLIPSE:
                turns = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS + 1)
                circle = np.column_stack([np.cos(turns), np.sin(turns), np.zeros_like(turns)])
                radii = self.plane.project(points[1] - points[0]) / 2
                return [self.middle + self.plane.to_world(circle * radii)]
            case Shape.FREEHAND:
                return [np.vstack([points, points[:1]])]
        return [points]


def world_point(position: Array) -> WorldPoint:
    """A position as plain numbers, which can be compared and stored."""
    x, y, z = map(float, position)
    return x, y, z


class RegionValues(NamedTuple):
    """The finite values of the voxels whose centres lie in a region, in the unit that the screen shows."""

    mean: float
    deviation: float
    """The sample's standard deviation. It is NaN for a single voxel."""
    voxels: int
    unit: str


@dataclass(frozen=True)
class Measured:
    """What a figure measures. It has only the parts that its shape gives."""

    unit: str
    """Of lengths: `mm`, or `voxels` where the scan does not give its voxel size."""
    lengths: tuple[float, ...] = ()
    """The longer first."""
    degrees: float | None = None
    """An angle, or that between two diameters."""
    area: float | None = None
    values: RegionValues | None = None

    @property
    def lines(self) -> list[str]:
        """It in words, in lines that are short enough to stand beside the figure."""
        lines = []
        if self.lengths:
            lines.append(" × ".join(f"{length:.1f}" for length in self.lengths) + f" {self.unit}")
        if self.degrees is not None and not self.lengths:
            lines.append(f"{self.degrees:.1f}°")
        elif self.degrees is not None and abs(self.degrees - 90) > _SQUARE_WITHIN_DEGREES:
            lines.append(f"at {self.degrees:.0f}°, not perpendicular")
        if self.area is not None:
            lines.append(f"{self.area:.1f} {'mm²' if self.unit == 'mm' else self.unit}")
        if values := self.values:
            spread = f", SD {_number(values.deviation)}{values.unit}" if values.voxels > 1 else ", one voxel"
            lines.append(f"mean {_number(values.mean)}{values.unit}{spread}")
        return lines

    @property
    def text(self) -> str:
        return ", ".join(self.lines)


def _number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e8 else f"{value:.4g}"


def measure(figure: Figure, volume: Volume, frame: int = 0) -> Measured:
    """Measure a figure on the volume that it was drawn on."""
    unit = "mm" if volume.calibrated else "voxels"
    points = np.array(figure.points)
    if figure.is_region:
        return Measured(unit, area=_area(figure), values=_values_in(figure, volume, frame))
    if figure.shape is Shape.ANGLE:
        return Measured(unit, degrees=_degrees_between(points[0] - points[1], points[2] - points[1]))
    lines = points[1::2] - points[::2]
    lengths = tuple(sorted(np.linalg.norm(lines, axis=1).tolist(), reverse=True))
    crossing = _degrees_between(lines[0], lines[1]) if figure.shape is Shape.DIAMETERS else None
    return Measured(unit, lengths, None if crossing is None else min(crossing, 180 - crossing))


def _degrees_between(one: Array, other: Array) -> float | None:
    if not (one.any() and other.any()):
        return None
    return math.degrees(math.atan2(np.linalg.norm(np.cross(one, other)), one @ other))


def _area(figure: Figure) -> float:
    corners = figure.plane.project(np.array(figure.points))[:, :2]
    size = np.ptp(corners, axis=0)
    if figure.shape is Shape.ELLIPSE:
        return float(np.pi * size.prod() / 4)
    # The shoelace formula would subtract one loop of an outline that crosses itself from the other.
    strips = 1000
    height = size[1] / strips
    crossings = _crossings(corners, corners[:, 1].min() + (np.arange(strips) + 0.5) * height)
    pairs = crossings.shape[1] // 2
    return float(height * np.nansum(crossings[:, 1::2] - crossings[:, ::2][:, :pairs]))


def _crossings(corners: Array, heights: Array) -> Array:
    """For each height, where a closed outline crosses it from left to right. Each row is filled up with NaN."""
    x, y = corners.T
    next_x, next_y = np.roll(corners, -1, axis=0).T
    heights = heights[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        places = x + (heights - y) * (next_x - x) / (next_y - y)
    is_crossed = (y <= heights) != (next_y <= heights)
    return np.sort(np.where(is_crossed, places, np.nan), axis=1)[:, : is_crossed.sum(axis=1).max()]


def _values_in(figure: Figure, volume: Volume, frame: int) -> RegionValues | None:
    if volume.kind not in (Kind.IMAGE, Kind.MAP):
        return None
    plane = figure.plane
    cut = Cut.of(volume, plane)
    # Interpolating would smooth the noise, and so lower the deviation.
    pixels = cut.pixels(volume, plane.depth_at(figure.middle), frame, nearest=True)
    if pixels is None:
        return None
    columns, rows = (cut.low[axis] + (np.arange(cut.count[axis]) + 0.5) * cut.step[axis] for axis in range(2))
    crossings = _crossings(plane.project(figure.strokes[0])[:, :2], rows)
    is_inside = (crossings[:, None, :] < columns[:, None]).sum(axis=2) % 2 == 1
    is_known = np.isfinite(pixels)
    if volume.unit:
        is_known &= pixels > 0  # a quantitative map has zero where nothing was fitted
    values = pixels[is_inside & is_known].astype(float) * (1000 if volume.unit == "s" else 1)
    if not values.size:
        return None
    unit = " ms" if volume.unit == "s" else " HU" if volume.content is Content.CT else ""
    deviation = float(values.std(ddof=1)) if values.size > 1 else math.nan
    return RegionValues(float(values.mean()), deviation, values.size, unit)
