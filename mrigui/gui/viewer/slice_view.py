"""One plane through the patient on show, drawn in millimetres."""

from dataclasses import replace

from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QPainter, QRegion, QResizeEvent
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView

from mrigui.gui.scene import Scene
from mrigui.gui.viewer import captions
from mrigui.gui.viewer.annotations import Annotations, draw_brush, draw_crosshair
from mrigui.gui.viewer.drawn_item import DrawnItem
from mrigui.gui.viewer.figures import draw_figures
from mrigui.gui.viewer.framed_view import FramedView
from mrigui.gui.viewer.measurement_layer import MeasurementLayer
from mrigui.scans.geometry.sections import VIEWS
from mrigui.workspace.display import Compare, Viewport
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.priors import counterpart

_CROSSHAIR_CENTRE_PIXELS = 12


class SliceView(FramedView):
    """Draws what the workspace says is on show. `InteractiveView` adds the mouse and the keys."""

    sliced = Signal(int, int)
    """The slice on show, and how many there are."""

    def __init__(self, shown: Scene, name: str = VIEWS[0], place: int | None = None) -> None:
        super().__init__(shown, name, place)
        self.annotations: Annotations | None = None
        self.measurements = MeasurementLayer(self)
        self.brush_at: QPointF | None = None
        self.pixel_ratio = 1.0
        """Text is drawn at least this finely, whatever the screen."""
        self._anonymous = False
        self._drawn: dict[str, DrawnItem] = {}
        self._arranged_for: list[str] = []
        """The ids of the patient's items that were on show when `_drawn` was made."""
        self._other_visit: str | None = None
        """The id of the scan that the flicker between visits alternates with."""
        self._crosshair = QPoint()
        self._depth_shown = 0.0
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setMinimumSize(120, 100)
        # It asks for its own repaints, and has too few items to be worth an index or a cached background.
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.NoViewportUpdate)
        self.setCacheMode(QGraphicsView.CacheModeFlag.CacheNone)
        self.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        shown.rearranged.connect(self._rearrange)
        shown.redrawn.connect(self._redraw)
        shown.framed.connect(self._follow_framing)

    @property
    def wipe_x(self) -> float | None:
        """The wipe's place in screen pixels, while there is one."""
        layout = self.workspace.layout
        has_wipe = layout.compare is Compare.WIPE and self.patient.compared and not self._other_visit
        return layout.wipe * self.width() if has_wipe else None

    def set_anonymous(self, anonymous: bool) -> None:
        """Leave out dates and the names of files and measurements, as for a picture that leaves the app."""
        self._anonymous = anonymous
        self._redraw()

    @property
    def _hides_names(self) -> bool:
        return self._anonymous or self.workspace.options.hide_patient

    # Following the workspace

    def _rearrange(self) -> None:
        for drawn in self._drawn.values():
            self.removeItem(drawn.clip)
        self._drawn = {}
        self.find_slicing()
        if not self.cut:
            self.annotations = None
            return
        patient = self.patient
        flickers = self.shown.flickers_visits and (self.place is None or self.is_active)
        other = counterpart(patient, patient.base) if flickers else None
        self._other_visit = other.id if other else None
        self._arranged_for = [item.id for item in patient.drawn]
        for height, item in enumerate([patient.base, other] if other else patient.drawn):
            drawn = DrawnItem(patient, item, self.cut.plane, self.shown.pictures)
            drawn.clip.setZValue(height)
            self.addItem(drawn.clip)
            self._drawn[item.id] = drawn
        self.apply_framing()
        self._redraw()

    def _follow_framing(self) -> None:
        if self._is_arranged and self.apply_framing():
            self._redraw()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._follow_framing()

    @property
    def _is_arranged(self) -> bool:
        """False in the moment between a change of the items and this view's hearing of it."""
        return self.is_showing and self._arranged_for == [item.id for item in self.patient.drawn]

    @property
    def _in_sight(self) -> OpenPatient:
        """The patient with just the items on show that a flicker leaves at this moment."""
        patient = self.patient
        visible = patient.display.visible
        if self._other_visit:
            scan_id = self._other_visit if self.shown.flickered_off else patient.base.id
            patient = patient.seen_through(Viewport(scan_id))
            visible = frozenset([scan_id])
        elif patient.compared and self.shown.flickered_off and self.workspace.layout.compare is Compare.FLICKER:
            visible -= {patient.compared.id}
        return replace(patient, display=replace(patient.display, visible=visible))

    def _redraw(self) -> None:
        if not self._is_arranged:
            return
        patient = self.patient
        in_sight = self._in_sight
        compared = patient.compared
        wipe_x = self.wipe_x
        wipe = None if wipe_x is None else self.to_plane(QPointF(wipe_x, 0))[0]
        for item_id, drawn in self._drawn.items():
            item = patient.items[item_id]
            look = patient.look_of(item)
            # Filled labels are never smoothed: the user must see which voxels the brush took.
            drawn.set_smooth(self.workspace.options.smooth and (look.outlined or not item.is_coded))
            drawn.set_scale(self.scale_factor * max(self.pixel_ratio, self.devicePixelRatio()))
            drawn.clip.setVisible(in_sight.is_visible(item))
            drawn.image.setOpacity(1.0 if item is in_sight.base or look.outlined else look.opacity)
            drawn.show_from(wipe if item is compared else None)
        annotations = self._annotate(in_sight)
        if annotations != self.annotations:  # equal ones keep what they have drawn
            self.annotations = annotations
        self._show_slice()
        self.catch_up()
        self.viewport().update()

    def on_move(self) -> None:
        """Follow the crosshair. Within the slice it may lag a little, unless this view's mouse moves it."""
        if not self._is_arranged:
            return
        if abs(self.depth - self._depth_shown) > 1e-6:
            self._show_slice()
        elif self.underMouse():
            self._move_crosshair()

    def catch_up(self) -> None:
        """Do what `on_move` left out to spare the CPU."""
        if self.cut and self.is_showing:
            self._move_crosshair()
            self.sliced.emit(self.index, self.cut.count[2])

    def _show_slice(self) -> None:
        assert self.cut is not None
        patient = self.patient
        if self.cut.slice_at(self.depth) != self.cut.slice_at(self._depth_shown):
            self.viewport().update()  # for the title and the measurements, even if no picture changes
        self._depth_shown = self.depth
        subtracted = self._subtracted
        for item_id, drawn in self._drawn.items():
            item = patient.items[item_id]
            if drawn.refresh(patient, item, self._depth_shown, as_difference=item is subtracted):
                self.viewport().update()

    @property
    def _subtracted(self) -> Item | None:
        """The restored image that is shown as a difference."""
        is_subtracting = self.workspace.layout.compare is Compare.DIFFERENCE and not self._other_visit
        return self.patient.compared if is_subtracting else None

    def _move_crosshair(self) -> None:
        before = self._crosshair
        self._crosshair = self.to_pixel(self.patient.display.position).toPoint()
        if self.workspace.options.crosshair and before != self._crosshair:
            self.viewport().update(self._crosshair_region(before, self._crosshair))

    def _crosshair_region(self, before: QPoint, after: QPoint) -> QRegion:
        """What a move of the crosshair touches. Repainting no more than that leaves the CPU to training."""
        region = QRegion()
        reach = _CROSSHAIR_CENTRE_PIXELS
        for point in (before, after):
            region += QRect(point.x() - reach, point.y() - reach, 2 * reach + 1, 2 * reach + 1)
            if before.x() != after.x():
                region += QRect(point.x() - 1, 0, 3, self.height())
            if before.y() != after.y():
                region += QRect(0, point.y() - 1, self.width(), 3)
        return region

    # What is written over the picture

    def badge(self) -> str:
        """The lines in the corner that mark a prior, and say where the picture is not a plain measurement."""
        return self.annotations.badge if self.annotations else ""

    @property
    def title(self) -> str:
        assert self.cut is not None
        name = self.name.capitalize() if self.patient.base.volume.oriented else "Slice"
        return f"{name}, beyond this scan" if self.misses_scan else f"{name}  {self.index + 1}/{self.cut.count[2]}"

    def _annotate(self, in_sight: OpenPatient) -> Annotations:
        assert self.cut is not None
        patient = self.patient
        volume = patient.base.volume
        badge = [*captions.visit_lines(in_sight), *captions.origin_lines(in_sight.drawn)]
        if subtracted := self._subtracted:
            badge.append(f"difference ±{patient.window_of(subtracted).difference_range:.3g}")
        caption = captions.caption_of(in_sight, self._hides_names)
        sliced = in_sight.compared or in_sight.base
        return Annotations(
            area=QRectF(self.rect()),
            pixel_ratio=max(self.pixel_ratio, self.devicePixelRatio()),
            series=caption.series,
            date=caption.date,
            thickness=captions.thickness_text(sliced, self._drawn[sliced.id].cut) if sliced.id in self._drawn else "",
            letters=self.cut.plane.letters() if volume.oriented else ("?", "?", "?", "?"),
            badge="\n".join(badge),
            pixels_per_unit=self.scale_factor,
            unit="mm" if volume.calibrated else "voxels",
            wipe=self.wipe_x,
            wiped=captions.under_the_wipe(patient),
            colour_bar=captions.colour_bar_of(in_sight),
            is_framed=self.is_active and len(patient.display.viewports) > 1 and not self._anonymous,
        )

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()  # the title's colour shows the focus

    focusOutEvent = focusInEvent

    def drawForeground(self, painter: QPainter, _exposed: QRectF) -> None:
        if not self.annotations or not self._is_arranged:
            return
        painter.save()
        painter.resetTransform()
        if self.workspace.options.crosshair:
            draw_crosshair(painter, self._crosshair)
        self.annotations.draw(painter, self.title, self.hasFocus())
        if not self._other_visit:
            draw_figures(painter, self.measurements.figures(named=not self._hides_names), self.annotations.area)
        if self.brush_at is not None:
            draw_brush(painter, self.brush_at, self.workspace.brush.diameter / 2 * self.scale_factor)
        painter.restore()
