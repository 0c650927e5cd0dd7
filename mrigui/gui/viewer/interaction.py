"""The mouse, the wheel and the keys in a view."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum

from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent

from mrigui.errors import UserError
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.measuring import Measuring
from mrigui.gui.viewer.painting import Painting
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.measures.figures import Shape
from mrigui.scans.voxels import Array

_WHEEL_NOTCH = 120
_ZOOM_STEP = 1.2
_WIPE_GRIP_PIXELS = 6
_WIPE_LIMITS = (0.02, 0.98)
_PIXELS_PER_WINDOW_WIDTH = 300
_SLICE_KEYS = {Qt.Key.Key_Up: 1, Qt.Key.Key_Down: -1, Qt.Key.Key_PageUp: 10, Qt.Key.Key_PageDown: -10}
_ZOOM_KEYS = {Qt.Key.Key_Plus: _ZOOM_STEP, Qt.Key.Key_Equal: _ZOOM_STEP, Qt.Key.Key_Minus: 1 / _ZOOM_STEP}


class Tool(StrEnum):
    """What the left button does."""

    CROSSHAIR = "Crosshair"
    WINDOW = "Window and level"
    PAN = "Pan"
    LENGTH = "Length"
    DIAMETERS = "Paired diameters"
    ANGLE = "Angle"
    ELLIPSE = "Ellipse"
    FREEHAND = "Freehand region"
    BRUSH = "Brush"
    ERASER = "Eraser"
    GROW = "Grow a region"
    ISLAND = "Remove an island"


_PAINTING = (Tool.BRUSH, Tool.ERASER)
_LOOKING = (Tool.CROSSHAIR, Tool.WINDOW, Tool.PAN)
SHAPES = {
    Tool.LENGTH: Shape.LENGTH,
    Tool.DIAMETERS: Shape.DIAMETERS,
    Tool.ANGLE: Shape.ANGLE,
    Tool.ELLIPSE: Shape.ELLIPSE,
    Tool.FREEHAND: Shape.FREEHAND,
}
"""What each measuring tool draws."""


Drag = Callable[[QPointF], None]
"""What is done with each position of the mouse while a button is held."""


class InteractiveView(SliceView):
    """A view that turns the user's input into changes of the workspace."""

    hovered = Signal()
    double_clicked = Signal()
    refused = Signal(str)
    """Why a press could not be done."""

    def __init__(self, shown: Scene, name: str = VIEWS[0], place: int | None = None) -> None:
        super().__init__(shown, name, place)
        self._measuring = Measuring(self)
        self.tool = Tool.CROSSHAIR
        self._drag: Drag | None = None
        self._painting = Painting(self)
        self._last_at = QPointF()
        self._mouse_at: QPointF | None = None
        self._wheel_turn = 0
        self.setAcceptDrops(False)  # drops belong to the window
        self.viewport().setAcceptDrops(False)

    @property
    def under_mouse(self) -> Array | None:
        """The world position under the mouse, if that is over this view."""
        return self.to_world(self._mouse_at) if self._mouse_at is not None and self.is_showing else None

    @property
    def is_dragging(self) -> bool:
        return self._drag is not None

    def set_tool(self, tool: Tool) -> None:
        self.tool = tool
        self._measuring.cancel()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self.is_showing:
            return
        self._end_drag()
        self._last_at = event.position()
        try:
            self._drag = self._drag_for(event)
        except UserError as error:
            self.refused.emit(str(error))
        if self._drag:
            self._drag(event.position())

    def _drag_for(self, event: QMouseEvent) -> Drag | None:
        """Do what a press does, and return what a drag from there would."""
        pixel = event.position()
        if event.button() == Qt.MouseButton.RightButton:
            return self._adjust_window
        if event.button() == Qt.MouseButton.MiddleButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            return self._pan
        if self.shown.flickers_visits and self.tool not in _LOOKING:
            self.shown.flicker_visits(False)  # nothing is drawn on a scan that comes and goes
            return None
        if self._takes_hold(pixel) and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            return self._measuring.take_hold(pixel)
        if self.tool in SHAPES:
            return self._measuring.draw(SHAPES[self.tool])
        if self.tool not in _LOOKING:
            return self._change_labels(pixel)
        if self._is_on_wipe(pixel):
            return self._move_wipe
        by_tool: dict[Tool, Drag] = {
            Tool.CROSSHAIR: self.point_at,
            Tool.WINDOW: self._adjust_window,
            Tool.PAN: self._pan,
        }
        return by_tool[self.tool]

    def _change_labels(self, pixel: QPointF) -> Drag | None:
        if self.tool in _PAINTING:
            return self._painting.brush(pixel, erasing=self.tool is Tool.ERASER)
        if self.tool is Tool.GROW:
            return self._painting.grow(pixel)
        self._painting.remove_island(pixel)
        return None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self.is_showing:
            return
        pixel = event.position()
        if self._drag:
            self._drag(pixel)
        else:
            self._measuring.hover_at(pixel)
            self.viewport().setCursor(self._cursor_at(pixel))
        self._last_at = pixel
        self._mouse_at = pixel
        self._show_brush(pixel if self.tool in _PAINTING else None)
        self.hovered.emit()

    def _takes_hold(self, pixel: QPointF) -> bool:
        """Whether a press there would move a measurement."""
        can_hold = (self.tool in SHAPES or self.tool is Tool.CROSSHAIR) and not self.shown.flickers_visits
        return can_hold and self._measuring.grip_at(pixel) is not None

    def _cursor_at(self, pixel: QPointF) -> Qt.CursorShape:
        if self._takes_hold(pixel):
            return Qt.CursorShape.SizeAllCursor
        is_on_wipe = self.tool in _LOOKING and self._is_on_wipe(pixel)
        return Qt.CursorShape.SplitHCursor if is_on_wipe else Qt.CursorShape.CrossCursor

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._end_drag()
        # Not at the press: another panel could come with it, and move the view from under the mouse.
        if self.place is not None and self.is_showing:
            self.workspace.activate(self.place)

    def _end_drag(self) -> None:
        self._drag = None
        self._measuring.release()
        self._painting.release()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.tool not in _LOOKING:
            self.mousePressEvent(event)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.double_clicked.emit()

    def leaveEvent(self, event: QEvent) -> None:
        self._show_brush(None)
        self._mouse_at = None
        self.hovered.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not self.is_showing:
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
        if not self.is_showing:
            event.ignore()
        elif key in _SLICE_KEYS:
            self.go_to_slice(self.index + _SLICE_KEYS[key])
        elif key in _ZOOM_KEYS:
            self.zoom_by(_ZOOM_KEYS[key], self.to_pixel(self.patient.display.position))
        elif key == Qt.Key.Key_Escape:
            self._measuring.cancel()
            self.shown.show_ruler(None)
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) and self._mouse_at is not None:
            self._measuring.remove_at(self._mouse_at)
        else:
            event.ignore()

    def _is_on_wipe(self, pixel: QPointF) -> bool:
        return self.wipe_x is not None and abs(pixel.x() - self.wipe_x) <= _WIPE_GRIP_PIXELS

    def _move_wipe(self, pixel: QPointF) -> None:
        least, most = _WIPE_LIMITS
        share = min(max(pixel.x() / self.width(), least), most)
        self.workspace.set_layout(replace(self.workspace.layout, wipe=share))

    def _pan(self, pixel: QPointF) -> None:
        self.pan_by(pixel - self._last_at)

    def _adjust_window(self, pixel: QPointF) -> None:
        """Widen the window for a move to the right, and darken the picture for a move down."""
        item = self.patient.windowed
        window = self.patient.window_of(item)
        moved = (pixel - self._last_at) / _PIXELS_PER_WINDOW_WIDTH
        width = window.width * math.exp(moved.x())
        level = window.level + window.width * moved.y()
        self.workspace.set_window(item, window.spanning(level - width / 2, level + width / 2))

    def _show_brush(self, pixel: QPointF | None) -> None:
        if pixel is not None or self.brush_at is not None:
            self.brush_at = pixel
            self.viewport().update()
