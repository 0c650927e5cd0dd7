"""Measurements as they lie on the screen: drawing them, and finding the one under the mouse."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from mrigui.gui.viewer.annotations import draw_text
from mrigui.gui.widgets import theme
from mrigui.scans.measures.figures import Figure, Shape
from mrigui.scans.voxels import Array
from mrigui.workspace.marks import Measurement

_REACH_PIXELS = 6
_HANDLE_RADIUS = 2.5
_TEXT_GAP = 9
_CAPTION_HEIGHT = 58
"""The top of a view, which is left to its caption."""


@dataclass(frozen=True, eq=False)
class ShownFigure:
    """A figure in one view, in screen pixels."""

    strokes: list[Array]
    handles: Array
    """The points that can be dragged one by one."""
    lines: list[str]
    measurement: Measurement | None
    """None for one that cannot be taken hold of."""
    is_in_plane: bool
    """False for one that was drawn in slices of another tilt. It is dashed."""

    @classmethod
    def of(
        cls,
        figure: Figure,
        to_pixels: Callable[[Array], Array],
        lines: list[str],
        measurement: Measurement | None = None,
        is_in_plane: bool = True,
    ) -> "ShownFigure":
        has_handles = figure.shape is not Shape.FREEHAND and is_in_plane
        handles = to_pixels(np.array(figure.points)) if has_handles else np.empty((0, 2))
        strokes = [to_pixels(stroke) for stroke in figure.strokes]
        return cls(strokes, handles, lines, measurement if is_in_plane else None, is_in_plane)


class Grip(NamedTuple):
    """Where a measurement is held."""

    measurement: Measurement
    handle: int | None
    """The place of one of its points, or None for the whole figure."""


def grip_at(figures: Iterable[ShownFigure], pixel: QPointF) -> Grip | None:
    """The handle under the mouse, or else the line. Of several, the newest figure's."""
    point = np.array([pixel.x(), pixel.y()])
    held = [(figure, figure.measurement) for figure in figures if figure.measurement][::-1]
    for figure, measurement in held:
        distances = np.linalg.norm(figure.handles - point, axis=1)
        if (distances <= _REACH_PIXELS).any():
            return Grip(measurement, int(distances.argmin()))
    for figure, measurement in held:
        if any(_distance_to(stroke, point) <= _REACH_PIXELS / 2 for stroke in figure.strokes):
            return Grip(measurement, None)
    return None


def _distance_to(stroke: Array, point: Array) -> float:
    steps = np.diff(stroke, axis=0)
    offsets = point - stroke[:-1]
    shares = np.clip((offsets * steps).sum(1) / np.maximum((steps**2).sum(1), 1e-9), 0, 1)
    return float(np.linalg.norm(offsets - shares[:, None] * steps, axis=1).min())


def draw_figures(painter: QPainter, figures: Iterable[ShownFigure], area: QRectF) -> None:
    """Draw figures, each with its text where that hides the least."""
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    figures = list(figures)
    boxes = [_box_around(np.vstack(figure.strokes)) for figure in figures]
    taken = list(boxes)
    for figure in figures:
        _draw_lines(painter, figure)
    for figure, box in zip(figures, boxes, strict=True):
        if figure.lines and box.intersects(area):
            text = "\n".join(figure.lines)
            place = _free_place(painter.boundingRect(area, Qt.AlignmentFlag.AlignLeft, text), box, taken, area)
            taken.append(place)
            draw_text(painter, place, Qt.AlignmentFlag.AlignLeft, text, theme.MEASUREMENT)


def _draw_lines(painter: QPainter, figure: ShownFigure) -> None:
    style = Qt.PenStyle.SolidLine if figure.is_in_plane else Qt.PenStyle.DashLine
    # A dark line under the bright one keeps it visible over white tissue.
    for pen in (QPen(QColor(0, 0, 0, 130), 3.2), QPen(QColor(theme.MEASUREMENT), 1.4, style)):
        painter.setPen(pen)
        for stroke in figure.strokes:
            painter.drawPolyline([QPointF(x, y) for x, y in stroke.tolist()])
        for x, y in figure.handles.tolist():
            painter.drawEllipse(QPointF(x, y), _HANDLE_RADIUS, _HANDLE_RADIUS)


def _box_around(points: Array) -> QRectF:
    return QRectF(QPointF(*points.min(0)), QPointF(*points.max(0))).adjusted(-1, -1, 1, 1)


def _free_place(text: QRectF, figure: QRectF, taken: list[QRectF], area: QRectF) -> QRectF:
    """Of the places around a figure, the first that covers the least of what is taken."""
    left = figure.left() - _TEXT_GAP - text.width()
    above = figure.top() - _TEXT_GAP - text.height()
    right = figure.right() + _TEXT_GAP
    below = figure.bottom() + _TEXT_GAP
    beside = figure.center().y() - text.height() / 2
    centred = figure.center().x() - text.width() / 2
    places = []
    for x, y in ((right, beside), (left, beside), (centred, below), (centred, above), (right, below), (left, above)):
        inside_x = max(2, min(x, area.right() - text.width() - 2))
        inside_y = max(_CAPTION_HEIGHT, min(y, area.bottom() - text.height() - 2))
        places.append(QRectF(inside_x, inside_y, text.width(), text.height()))

    def covered(place: QRectF) -> float:
        return sum(part.width() * part.height() for part in map(place.intersected, taken))

    return min(places, key=covered)
