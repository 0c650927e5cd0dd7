"""One plane through the patient on show, drawn in millimetres."""

from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QPainter, QRegion, QResizeEvent
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView

from mrigui.files import digest
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.annotations import Annotations, ColourBar, draw_brush, draw_crosshair, draw_ruler, draw_title
from mrigui.gui.viewer.drawn_item import DrawnItem
from mrigui.scans.geometry.sections import Cut, Plane, basis_of
from mrigui.scans.volume import Kind, Origin
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Compare, Framing
from mrigui.workspace.patient import OpenPatient

_FIT_MARGIN = 1.06
_ZOOM_RANGE = (0.2, 100.0)
_CROSSHAIR_CENTRE_PIXELS = 12


class SliceView(pg.GraphicsView):  # type: ignore[misc]
    """Draws what the workspace says is on show. `InteractiveView` adds the mouse and the keys."""

    sliced = Signal(int, int)
    """The slice on show, and how many there are."""

    def __init__(self, shown: Scene, name: str) -> None:
        # Before Qt's constructor, which already sends events.
        self.cut: Cut | None = None
        """How the plane passes through the scan. None while no patient is open."""
        super().__init__(background="k")
        self.shown = shown
        self.workspace = shown.workspace
        self.name = name
        self.annotations: Annotations | None = None
        self.scale_factor = 1.0
        """Screen pixels to a millimetre."""
        self.brush_at: QPointF | None = None
        self._drawn: dict[str, DrawnItem] = {}
        self._fitted = Framing("", (0, 0))
        """The framing that shows the whole scan."""
        self._placed = self._fitted
        """The framing that the graphics were last placed for."""
        self._size = (1, 1)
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

    paintEvent = QGraphicsView.paintEvent  # pyqtgraph's prepares its own items, of which there are none

    # Where things are

    @property
    def patient(self) -> OpenPatient:
        patient = self.workspace.patient
        assert patient is not None
        return patient

    @property
    def is_showing(self) -> bool:
        return self.cut is not None and self.workspace.patient is not None

    @property
    def framing(self) -> Framing:
        """The user's zoom and pan. They survive a change of items, or of scans on one grid."""
        stored = self.patient.display.framings.get(self.name)
        return stored if stored and stored.grid == self._fitted.grid else self._fitted

    @property
    def depth(self) -> float:
        assert self.cut is not None
        return self.cut.plane.depth_at(self.patient.display.position)

    @property
    def index(self) -> int:
        """The slice on show, counted from 0."""
        assert self.cut is not None
        return min(max(self.cut.slice_at(self.depth), 0), self.cut.count[2] - 1)

    @property
    def wipe_x(self) -> float | None:
        """The wipe's place in screen pixels, while there is one."""
        layout = self.workspace.layout
        return layout.wipe * self.width() if layout.compare is Compare.WIPE and self.patient.compared else None

    def to_plane(self, pixel: QPointF) -> Array:
        from_middle = np.array([pixel.x(), pixel.y()]) - np.divide(self._size, 2)
        return np.asarray(self._placed.centre + from_middle / self.scale_factor)

    def to_world(self, pixel: QPointF) -> Array:
        assert self.cut is not None
        return self.cut.plane.to_world(np.array([*self.to_plane(pixel), self.depth]))

    def to_pixel(self, world: Array) -> QPointF:
        assert self.cut is not None
        x, y, _ = self.cut.plane.project(world).tolist()
        centre_x, centre_y = self._placed.centre
        width, height = self._size
        return QPointF((x - centre_x) * self.scale_factor + width / 2, (y - centre_y) * self.scale_factor + height / 2)

    @property
    def measured(self) -> float | None:
        """The ruler's length, while its slice is on show."""
        if not self.cut or not self._placed.ruler:
            return None
        start, end = np.array(self._placed.ruler)
        is_on_slice = abs(self.cut.plane.depth_at(start) - self.depth) < self.cut.step[2] / 2
        return float(np.linalg.norm(end - start)) if is_on_slice else None

    # What the user can ask for

    def go_to_slice(self, index: int) -> None:
        if self.cut:
            depth = self.cut.depth_of(min(max(index, 0), self.cut.count[2] - 1))
            self.workspace.move_to(self.patient.display.position + (depth - self.depth) * self.cut.plane.axes[2])

    def point_at(self, pixel: QPointF) -> None:
        """Put the crosshair there, but never outside the scan."""
        assert self.cut is not None
        half_voxel = self.cut.step[:2] / 2
        low = self.cut.low[:2]
        inside = np.clip(self.to_plane(pixel), low + half_voxel, low + self.cut.size[:2] - half_voxel)
        self.workspace.move_to(self.cut.plane.to_world(np.array([*inside, self.depth])))

    def fit(self) -> None:
        if self.is_showing:
            self.workspace.set_framing(self.name, replace(self._fitted, ruler=self.framing.ruler))

    def zoom_by(self, factor: float, about: QPointF) -> None:
        """Zoom, and keep what is under a screen pixel in its place."""
        framing = self.framing
        zoom = float(np.clip(framing.zoom * factor, *_ZOOM_RANGE))
        fixed = self.to_plane(about)
        x, y = (fixed + (framing.centre - fixed) * framing.zoom / zoom).tolist()
        self.workspace.set_framing(self.name, replace(framing, centre=(x, y), zoom=zoom))

    def pan_by(self, pixels: QPointF) -> None:
        x, y = self.framing.centre
        centre = (x - pixels.x() / self.scale_factor, y - pixels.y() / self.scale_factor)
        self.workspace.set_framing(self.name, replace(self.framing, centre=centre))

    # Following the workspace

    def _rearrange(self) -> None:
        for drawn in self._drawn.values():
            self.removeItem(drawn.clip)
        self._drawn = {}
        patient = self.workspace.patient
        if patient is None:
            self.cut = None
            self.annotations = None
            return
        options = self.workspace.options
        basis = np.eye(3) if options.patient_axes else basis_of(patient.base.volume)
        plane = Plane.of(self.name, basis, options.radiological)
        # A result with other slices than its source is gone through by its own.
        self.cut = Cut.of((patient.compared or patient.base).volume, plane)
        self._fitted = _fitted_to(self.cut)
        for height, item in enumerate(patient.drawn):
            drawn = DrawnItem(Cut.of(item.volume, plane))
            drawn.clip.setZValue(height)
            self.addItem(drawn.clip)
            self._drawn[item.id] = drawn
        self._place()

    def _follow_framing(self) -> None:
        if self.is_showing and self.framing != self._placed:
            self._place()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def _place(self) -> None:
        if not self.cut or not self.is_showing:
            return
        self._placed = self.framing
        self._size = (max(self.width(), 1), max(self.height(), 1))
        self.scale_factor = float(self._placed.zoom * np.min(self._size / self.cut.size[:2]) / _FIT_MARGIN)
        size = np.divide(self._size, self.scale_factor)
        corner = self._placed.centre - size / 2
        self.setRange(QRectF(*corner, *size), padding=0, disableAutoPixel=True)
        self._redraw()

    @property
    def _is_arranged(self) -> bool:
        """False in the moment between a change of the items and this view's hearing of it."""
        return self.is_showing and self._drawn.keys() == {item.id for item in self.patient.drawn}

    def _redraw(self) -> None:
        if not self._is_arranged:
            return
        patient = self.patient
        compared = patient.compared
        wipe_x = self.wipe_x
        wipe = None if wipe_x is None else self.to_plane(QPointF(wipe_x, 0))[0]
        for item_id, drawn in self._drawn.items():
            item = patient.items[item_id]
            look = patient.look_of(item)
            # Filled labels are never smoothed: the user must see which voxels the brush took.
            drawn.set_smooth(self.workspace.options.smooth and (look.outlined or not item.is_coded))
            drawn.clip.setVisible(not (item is compared and self.shown.flickered_off))
            drawn.image.setOpacity(1.0 if item is patient.base or look.outlined else look.opacity)
            drawn.show_from(wipe if item is compared else None)
        annotations = self._annotate()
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
        patient = self.patient
        self._depth_shown = self.depth
        subtracted = patient.compared if self.workspace.layout.compare is Compare.DIFFERENCE else None
        for item_id, drawn in self._drawn.items():
            item = patient.items[item_id]
            if drawn.refresh(patient, item, self._depth_shown, as_difference=item is subtracted):
                self.viewport().update()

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
        """The lines in the corner that say where the picture is not a plain measurement."""
        patient = self.patient
        compared = patient.compared
        showing = [item for item in patient.drawn if not (item is compared and self.shown.flickered_off)]
        origins = {item.volume.origin for item in showing} - {Origin.MEASURED}
        lines = [origin.upper() for origin in reversed(Origin) if origin in origins]
        if any(item.warnings for item in showing):
            lines.append("SEE THE WARNING")
        if any(item.missing for item in showing):
            lines.append("SCAN NOT FOUND")
        if compared and self.workspace.layout.compare is Compare.DIFFERENCE:
            lines.append(f"difference ±{patient.window_of(compared).difference_range:.3g}")
        return "\n".join(lines)

    @property
    def title(self) -> str:
        assert self.cut is not None
        name = self.name.capitalize() if self.patient.base.volume.oriented else "Slice"
        return f"{name}  {self.index + 1}/{self.cut.count[2]}"

    def _annotate(self) -> Annotations:
        assert self.cut is not None
        patient = self.patient
        volume = patient.base.volume
        baseline = patient.baseline_of(patient.compared) if patient.compared else None
        return Annotations(
            area=QRectF(self.rect()),
            pixel_ratio=self.devicePixelRatio(),
            letters=self.cut.plane.letters() if volume.oriented else ("?", "?", "?", "?"),
            badge=self.badge(),
            pixels_per_unit=self.scale_factor,
            unit="mm" if volume.calibrated else "voxels",
            wipe=self.wipe_x,
            wiped=baseline.volume.name if baseline and patient.is_visible(baseline) else "original",
            colour_bar=_colour_bar(patient),
        )

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()  # the title's colour shows the focus

    focusOutEvent = focusInEvent

    def drawForeground(self, painter: QPainter, _exposed: QRectF) -> None:
        if not self.annotations or not self.is_showing:
            return
        painter.save()
        painter.resetTransform()
        if self.workspace.options.crosshair:
            draw_crosshair(painter, self._crosshair)
        painter.drawPixmap(0, 0, self.annotations.overlay)
        draw_title(painter, self.title, self.hasFocus())
        length = self.measured
        if self._placed.ruler and length is not None:
            start, end = map(self.to_pixel, np.array(self._placed.ruler))
            draw_ruler(painter, start, end, f"{length:.1f} {self.annotations.unit}")
        if self.brush_at is not None:
            draw_brush(painter, self.brush_at, self.workspace.brush.diameter / 2 * self.scale_factor)
        painter.restore()


def _fitted_to(cut: Cut) -> Framing:
    # Adding zero turns -0.0 into 0.0, so that equal grids are written alike.
    grid = [cut.plane.axes.round(3) + 0.0, cut.low.round(1) + 0.0, np.array(cut.count)]
    x, y, _ = (cut.low + cut.size / 2).tolist()
    return Framing(digest([str(part.tolist()) for part in grid]), (x, y))


def _colour_bar(patient: OpenPatient) -> ColourBar | None:
    """The scale of the topmost map on show."""
    maps = [item for item in patient.drawn if item.volume.kind is Kind.MAP]
    if not maps:
        return None
    window = patient.window_of(maps[-1])
    scale = maps[-1].shown_per_stored
    unit = " ms" if maps[-1].volume.unit == "s" else ""
    return ColourBar(window.colour_map, f"{scale * window.low:.4g}", f"{scale * window.high:.4g}{unit}")
