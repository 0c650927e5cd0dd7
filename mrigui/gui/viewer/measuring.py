"""Drawing, moving and removing measurements with the mouse in one view."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPointF

from mrigui.gui.viewer.figures import Grip, grip_at
from mrigui.gui.viewer.sketches import Sketch, moved
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.scans.measures.figures import Shape
from mrigui.scans.voxels import Array
from mrigui.workspace.reading.marking import add_measurement


class Measuring:
    """Holds a figure while it is being made. The workspace gets it once it is whole, as one step to undo."""

    def __init__(self, view: SliceView) -> None:
        self._view = view
        self._layer = view.measurements
        self._sketch: Sketch | None = None
        self._is_pressed = False
        self._begun_on: object = None
        view.shown.moved.connect(self._cancel_if_elsewhere)
        view.shown.rearranged.connect(self._cancel_if_elsewhere)

    @property
    def _slice(self) -> object:
        """Stands for the scan and the slice on show."""
        view = self._view
        if not view.cut or not view.is_showing:
            return None
        return view.patient.base.id, view.cut.plane.axes.round(4).tolist(), view.index

    def _cancel_if_elsewhere(self) -> None:
        if (self._sketch or self._layer.dragged) and self._slice != self._begun_on:
            self.cancel()

    def cancel(self) -> None:
        self._sketch = None
        self._is_pressed = False
        self._layer.dragged = None
        self._show_sketch()

    def grip_at(self, pixel: QPointF) -> Grip | None:
        """The measurement under the mouse, unless a new figure is under way."""
        return None if self._sketch else grip_at(self._layer.figures(), pixel)

    def draw(self, shape: Shape) -> Callable[[QPointF], None]:
        """Start a figure or its second line, and return what to do with each position of the drag."""
        view = self._view
        assert view.cut is not None
        if not self._sketch and not view.misses_scan:
            self._sketch = Sketch(shape, view.cut.plane, view.cut.depth_of(view.index), 1 / view.scale_factor)
            self._begun_on = self._slice
        self._is_pressed = True
        return self._drag_to

    def _drag_to(self, pixel: QPointF) -> None:
        if self._sketch:
            self._sketch.drag_to(self._view.to_plane(pixel))
            self._show_sketch()

    def hover_at(self, pixel: QPointF) -> None:
        if self._sketch:
            self._sketch.hover_at(self._view.to_plane(pixel))
            self._show_sketch()

    def _show_sketch(self) -> None:
        self._layer.sketched = self._sketch.figure if self._sketch else None
        self._view.viewport().update()

    def take_hold(self, pixel: QPointF) -> Callable[[QPointF], None]:
        """Start moving the measurement at a pixel, and return what to do with each position of the drag."""
        grip = self.grip_at(pixel)
        assert grip is not None
        self._is_pressed = True
        self._begun_on = self._slice
        return partial(self._move, grip, self._view.to_world(pixel))

    def _move(self, grip: Grip, start: Array, pixel: QPointF) -> None:
        shift = self._view.to_world(pixel) - start
        if self._is_pressed and (shift.any() or self._layer.dragged):
            self._layer.dragged = grip.measurement.revised(figure=moved(grip, shift))
            self._view.viewport().update()

    def release(self) -> None:
        if not self._is_pressed:
            return
        self._is_pressed = False
        view = self._view
        if dragged := self._layer.dragged:
            self.cancel()
            view.workspace.put_marks(f"moving {dragged.name}", [dragged])
        elif self._sketch and self._sketch.release():
            figure = self._sketch.figure
            self.cancel()
            if figure:
                add_measurement(view.workspace, view.patient, figure)

    def remove_at(self, pixel: QPointF) -> None:
        if grip := self.grip_at(pixel):
            self.cancel()
            self._view.workspace.remove_mark(grip.measurement)
