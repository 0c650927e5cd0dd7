"""Changing labels with the mouse in one view."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QGuiApplication

from mrigui.errors import UserError
from mrigui.gui.viewer.slice_view import SliceView
from mrigui.workspace import corrections, labelling
from mrigui.workspace.items import Item

_PIXELS_PER_TOLERANCE = 300
_NOTHING_TO_PAINT = "There are no labels to paint on: run a segmentation model, or choose Edit > New empty labels."


class _Stroke(NamedTuple):
    """What a stroke paints. It is settled at the press, since a result that arrives changes what is selected."""

    labels_id: str
    value: int
    base_id: str
    """The scan whose planes the mouse moves in."""


class Painting:
    """Each press raises `UserError` if it cannot be done. Those that drag return what to do with each position."""

    def __init__(self, view: SliceView) -> None:
        self._view = view
        self._workspace = view.workspace
        self._last_at = QPointF()
        self._is_stroking = False

    def _labels(self) -> Item:
        labels = self._view.patient.editable
        if labels is None:
            raise UserError(_NOTHING_TO_PAINT)
        return labels

    def brush(self, pixel: QPointF, erasing: bool) -> Callable[[QPointF], None]:
        stroke = _Stroke(self._labels().id, 0 if erasing else self._workspace.brush.label, self._view.patient.base.id)
        self._last_at = pixel
        self._is_stroking = True
        return partial(self._paint, stroke)

    def _paint(self, stroke: _Stroke, pixel: QPointF) -> None:
        view = self._view
        patient = view.patient
        labels = patient.items.get(stroke.labels_id)
        if not view.cut or not labels or not labels.is_labels or patient.base.id != stroke.base_id:
            return
        start = view.to_world(self._last_at)
        self._last_at = pixel
        radius = self._workspace.brush.diameter / 2
        indices = labelling.voxels_under_brush(labels.volume, view.cut.plane, start, view.to_world(pixel), radius)
        frame = patient.display.frame
        indices = corrections.paintable(self._workspace, labels.volume, indices, patient.base, frame, not stroke.value)
        self._workspace.paint(labels, indices, stroke.value)

    def grow(self, pixel: QPointF) -> Callable[[QPointF], None]:
        """Grow a region from a pixel, in new labels if there are none. A drag to the right widens it."""
        view = self._view
        patient = view.patient
        position = view.to_world(pixel)
        scan = patient.base.checked()
        labels = patient.editable or labelling.start_labels(self._workspace, patient, scan)
        QGuiApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
        try:
            growing = corrections.Growing(self._workspace, labels, scan.volume, patient.display.frame, position)
        finally:
            QGuiApplication.restoreOverrideCursor()
        self._is_stroking = True
        return lambda now_at: growing.widen((now_at.x() - pixel.x()) / _PIXELS_PER_TOLERANCE)

    def remove_island(self, pixel: QPointF) -> None:
        corrections.remove_island(self._workspace, self._labels(), self._view.to_world(pixel))

    def release(self) -> None:
        if self._is_stroking:
            self._is_stroking = False
            self._workspace.end_stroke()
