"""The mouse, the wheel and the keys in a view."""

import math
from collections.abc import Callable
from enum import StrEnum

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent

from mrigui.gui.viewer.editing import voxels_under_brush
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.scans.voxels import Array

_WHEEL_NOTCH = 120
_ZOOM_STEP = 1.2
_WIPE_GRIP_PIXELS = 6
_PIXELS_PER_WINDOW_WIDTH = 300
_SLICE_KEYS = {Qt.Key.Key_Up: 1, Qt.Key.Key_Down: -1, Qt.Key.Key_PageUp: 10, Qt.Key.Key_PageDown: -10}
_ZOOM_KEYS = {Qt.Key.Key_Plus: _ZOOM_STEP, Qt.Key.Key_Equal: _ZOOM_STEP, Qt.Key.Key_Minus: 1 / _ZOOM_STEP}


class Tool(StrEnum):
    """What the left button does."""

    CROSSHAIR = "Crosshair"
    WINDOW = "Window and level"
    PAN = "Pan"
    RULER = "Ruler"
    BRUSH = "Brush"
    ERASER = "Eraser"


_PAINTING = (Tool.BRUSH, Tool.ERASER)


class InteractiveView(SliceView):
    hovered = Signal()
    double_clicked = Signal()
    nothing_to_paint = Signal()

    def __init__(self, shown: Scene, name: str) -> None:
        super().__init__(shown, name)
        self.tool = Tool.CROSSHAIR
        self._drag: Callable[[QPointF], None] | None = None
        self._last = QPointF()
        self._mouse: QPointF | None = None
        self._wheel_turn = 0
        self.setAcceptDrops(False)  # drops belong to the window
        self.viewport().setAcceptDrops(False)

    @property
    def under_mouse(self) -> Array | None:
        return None if self._mouse is None or not self.cut else self.to_world(self._mouse)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self.cut:
            return
        self._last = at = event.position()
        if event.button() == Qt.MouseButton.RightButton:
            self._drag = self._adjust_window
        elif event.button() == Qt.MouseButton.MiddleButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._drag = self._pan
        elif self.tool in _PAINTING:
            self._drag = self._paint if self.study.editable else None
            self.study.editable.edits.begin_stroke() if self.study.editable else self.nothing_to_paint.emit()
        elif self._on_wipe(at):
            self._drag = self._move_wipe
        else:
            self.ruler = None if self.tool is Tool.RULER else self.ruler
            actions = (self.point_at, self._adjust_window, self._pan, self._measure)
            self._drag = dict(zip(Tool, actions, strict=False))[self.tool]
        if self._drag:
            self._drag(at)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self.cut:
            return
        at = event.position()
        if self._drag:
            self._drag(at)
        else:
            self.viewport().setCursor(Qt.CursorShape.SplitHCursor if self._on_wipe(at) else Qt.CursorShape.CrossCursor)
        self._last = self._mouse = at
        self._show_brush(at if self.tool in _PAINTING else None)
        self.hovered.emit()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        painted, self._drag = self._drag == self._paint, None
        if painted:
            self.shown.rearranged.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.tool in _PAINTING:
            self.mousePressEvent(event)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.double_clicked.emit()

    def leaveEvent(self, event: QEvent) -> None:
        self._show_brush(None)
        self._mouse = None
        self.hovered.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.cut:
            return
        if Qt.KeyboardModifier.ControlModifier in event.modifiers():
            self.zoom_by(_ZOOM_STEP ** (event.angleDelta().y() / _WHEEL_NOTCH), event.position())
            return
        # A touchpad sends fractions of a notch.
        self._wheel_turn += event.angleDelta().y()
        if notches := math.trunc(self._wheel_turn / _WHEEL_NOTCH):
            self._wheel_turn -= notches * _WHEEL_NOTCH
            self.go_to_slice(self.index + notches)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if self.cut and key in _SLICE_KEYS:
            self.go_to_slice(self.index + _SLICE_KEYS[key])
        elif self.cut and key in _ZOOM_KEYS:
            self.zoom_by(_ZOOM_KEYS[key], self.to_pixel(self.study.position))
        elif key == Qt.Key.Key_Escape:
            self.ruler = None
            self.viewport().update()
        else:
            event.ignore()

    def _on_wipe(self, at: QPointF) -> bool:
        return self.wipe_x is not None and abs(at.x() - self.wipe_x) <= _WIPE_GRIP_PIXELS

    def _move_wipe(self, at: QPointF) -> None:
        self.shown.wipe = min(max(at.x() / self.width(), 0.02), 0.98)
        self.shown.changed.emit()

    def _pan(self, at: QPointF) -> None:
        self.pan_by(at - self._last)

    def _adjust_window(self, at: QPointF) -> None:
        """Rightwards widens the window, and downwards darkens."""
        layer, moved = self.study.windowed, (at - self._last) / _PIXELS_PER_WINDOW_WIDTH
        width, level = layer.look.width * math.exp(moved.x()), layer.look.level + layer.look.width * moved.y()
        self.shown.set_window(layer, level - width / 2, level + width / 2)

    def _show_brush(self, at: QPointF | None) -> None:
        if at is not None or self.brush:
            self.brush = None if at is None else (at, self.shown.brush_diameter / 2 * self.scale_factor)
            self.viewport().update()

    def _paint(self, at: QPointF) -> None:
        if self.cut and (layer := self.study.editable):
            line = self.to_world(self._last), self.to_world(at)
            indices = voxels_under_brush(layer.volume, self.cut.plane, *line, self.shown.brush_diameter / 2)
            layer.edits.paint(layer.volume.voxels, indices, self.shown.brush_value if self.tool is Tool.BRUSH else 0)
            layer.revision += 1
            self.shown.changed.emit()

    def _measure(self, at: QPointF) -> None:
        self.ruler = (self.ruler[0] if self.ruler else self.to_world(at), self.to_world(at))
        self.viewport().update()
