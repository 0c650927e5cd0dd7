"""The measurements that one view shows in its slice."""

from mrigui.gui.viewer.figures import ShownFigure
from mrigui.gui.viewer.framed_view import FramedView
from mrigui.scans.measures.figures import Figure, measure
from mrigui.workspace.marks import Measurement
from mrigui.workspace.reading.marking import measured_item

_SAME_PLANE = 0.9999
"""The cosine of the largest tilt at which a figure still lies in a view's plane: just under one degree."""


class MeasurementLayer:
    """Picks the figures of the slice on show, and keeps their texts so that no repaint measures them again."""

    def __init__(self, view: FramedView) -> None:
        self._view = view
        self.sketched: Figure | None = None
        """A figure that is being drawn."""
        self.dragged: Measurement | None = None
        """A measurement as a drag has moved it so far."""
        self._texts: dict[tuple[str, str], list[str]] = {}
        """By the revisions of a measurement and of its item, for the figures that were on show last."""

    def figures(self, named: bool = True) -> list[ShownFigure]:
        """The figures in the slice on show. Without `named`, they have their numbers alone."""
        view = self._view
        patient = view.patient
        ruler = view.shown.ruler
        measurements = [*patient.measurements, *([ruler] if ruler else [])]
        if self.dragged:
            measurements = [self.dragged if each.id == self.dragged.id else each for each in measurements]
        known = self._texts
        self._texts = {}
        figures = []
        for measurement in filter(self._is_on_slice, measurements):
            key = (measurement.revision, patient.items[measurement.item].revision)
            self._texts[key] = known.get(key) or self._text_of(measurement)
            name = [measurement.name] if named and measurement.name else []
            lines = [*name, *self._texts[key]]
            held = None if measurement is ruler else measurement
            is_in_plane = self._is_in_plane(measurement.figure)
            figures.append(ShownFigure.of(measurement.figure, view.to_pixels, lines, held, is_in_plane))
        if self.sketched:
            measured = measure(self.sketched, measured_item(patient, self.sketched).volume, patient.display.frame)
            figures.append(ShownFigure.of(self.sketched, view.to_pixels, measured.lines))
        return figures

    def _is_on_slice(self, measurement: Measurement) -> bool:
        view = self._view
        assert view.cut is not None
        patient = view.patient
        figure = measurement.figure
        item = patient.items.get(measurement.item)
        if item is None or item not in patient.drawn or figure.plane.view != view.cut.plane.view:
            return False
        if view.cut.slice_at(view.cut.plane.depth_at(figure.middle)) != view.cut.slice_at(view.depth):
            return False
        is_of_frame = not figure.is_region or measurement.frame == min(patient.display.frame, item.volume.frames - 1)
        return is_of_frame and patient.visit_of(item) == patient.visit_of(patient.base)

    def _is_in_plane(self, figure: Figure) -> bool:
        assert self._view.cut is not None
        return bool(abs(figure.plane.axes[2] @ self._view.cut.plane.axes[2]) > _SAME_PLANE)

    def _text_of(self, measurement: Measurement) -> list[str]:
        patient = self._view.patient
        item = patient.items[measurement.item]
        lines = patient.measured(measurement).lines
        if measurement.figure.is_region and not item.is_scan:
            lines.append(f"on {patient.short_name(item)}")
        return lines
