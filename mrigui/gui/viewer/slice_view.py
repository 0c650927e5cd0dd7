"""One plane of the scene, drawn in millimetres."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QPainter, QRegion, QResizeEvent, QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QGraphicsRectItem, QGraphicsScene, QGraphicsView

from mrigui.gui.viewer.annotations import Annotations, ColourBar, draw_brush, draw_crosshair, draw_ruler, draw_title
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Compare, Scene, Study
from mrigui.gui.widgets.basics import pixmap_of
from mrigui.scans.geometry.sections import Cut
from mrigui.scans.volume import Kind, Origin
from mrigui.scans.voxels import Array

_FIT_MARGIN = 1.06
_ZOOM_RANGE = (0.2, 100.0)
_EVERYWHERE = 1e6


class _Drawn:
    """One layer in one view. It is redrawn only when something that it depends on has changed."""

    def __init__(self, layer: Layer, cut: Cut) -> None:
        self.layer, self.cut = layer, cut
        self.clip = QGraphicsRectItem(-_EVERYWHERE, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemHasNoContents)
        # Qt paints this without Python, in half the time that pyqtgraph's ImageItem takes.
        self.image = QGraphicsPixmapItem(self.clip)
        self.image.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self.image.setPos(*cut.low[:2])
        self._shape: tuple[int, ...] = ()
        self._state: object = None

    def refresh(self, depth: float, frame: int, difference: bool) -> bool:
        layer, look = self.layer, self.layer.look
        where = self.cut.slice_at(depth) if self.cut.order else round(depth, 3)
        state = (where, frame, difference, look.low, look.high, look.colour_map, layer.revision)
        if state == self._state:
            return False
        self._state = state
        picture = layer.picture(self.cut, depth, frame, difference)
        self.image.setVisible(picture is not None)
        if picture is not None:
            self.image.setPixmap(pixmap_of(picture))
            if picture.shape != self._shape:
                self._shape = picture.shape
                self.image.setTransform(QTransform.fromScale(*self.cut.size[:2] / picture.shape[1::-1]))
        return True

    def set_smooth(self, smooth: bool) -> None:
        """Filled labels never are: the user must see which voxels the brush took."""
        modes, smooth = Qt.TransformationMode, smooth and (self.layer.outlined or not self.layer.is_coded)
        self.image.setTransformationMode(modes.SmoothTransformation if smooth else modes.FastTransformation)

    def show_from(self, left: float | None) -> None:
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape, left is not None)
        self.clip.setRect(-_EVERYWHERE if left is None else left, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)


def _colour_bar(layer: Layer) -> ColourBar:
    look, scale = layer.look, layer.shown_per_stored
    return ColourBar(look.colour_map, f"{scale * look.low:.4g}", f"{scale * look.high:.4g}{' ms' * (scale > 1)}")


class SliceView(pg.GraphicsView):  # type: ignore[misc]
    sliced = Signal(int, int)
    """The slice on show, and how many there are."""

    def __init__(self, shown: Scene, name: str) -> None:
        self.cut: Cut | None = None
        super().__init__(background="k")
        self.shown, self.name = shown, name
        self.drawn: dict[Layer, _Drawn] = {}
        self.ruler: tuple[Array, Array] | None = None
        self.brush: tuple[QPointF, float] | None = None
        self.centre, self.zoom = np.zeros(2), 1.0
        self._fitted_to: object = None
        self._crosshair, self._depth_shown = QPoint(), 0.0
        self.annotations: Annotations | None = None
        self._size, self.scale_factor = (1, 1), 1.0
        """Screen pixels to a millimetre."""
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setMinimumSize(120, 100)
        # It asks for its own repaints, and has too few items to be worth an index or a cached background.
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.NoViewportUpdate)
        self.setCacheMode(QGraphicsView.CacheModeFlag.CacheNone)
        self.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        shown.rearranged.connect(self._rearrange)
        shown.changed.connect(self._redraw)

    paintEvent = QGraphicsView.paintEvent  # pyqtgraph's prepares its own items, of which there are none

    @property
    def study(self) -> Study:
        assert self.shown.study is not None
        return self.shown.study

    @property
    def depth(self) -> float:
        assert self.cut is not None
        return self.cut.plane.depth_at(self.study.position)

    @property
    def index(self) -> int:
        assert self.cut is not None
        return min(max(self.cut.slice_at(self.depth), 0), self.cut.count[2] - 1)

    @property
    def wipe_x(self) -> float | None:
        wiping = self.shown.compare is Compare.WIPE and self.study.compared
        return self.shown.wipe * self.width() if wiping else None

    def to_plane(self, pixel: QPointF) -> Array:
        (x, y), (width, height) = self.centre.tolist(), self._size
        return np.array(
            [x + (pixel.x() - width / 2) / self.scale_factor, y + (pixel.y() - height / 2) / self.scale_factor]
        )

    def to_world(self, pixel: QPointF) -> Array:
        assert self.cut is not None
        return self.cut.plane.to_world(np.array([*self.to_plane(pixel), self.depth]))

    def to_pixel(self, world: Array) -> QPointF:
        assert self.cut is not None
        (x, y, _), (left, top) = self.cut.plane.project(world).tolist(), self.centre.tolist()
        width, height = self._size
        return QPointF((x - left) * self.scale_factor + width / 2, (y - top) * self.scale_factor + height / 2)

    def go_to_slice(self, index: int) -> None:
        if self.cut:
            depth = self.cut.depth_of(min(max(index, 0), self.cut.count[2] - 1))
            self.shown.move_to(self.study.position + (depth - self.depth) * self.cut.plane.axes[2])

    def point_at(self, pixel: QPointF) -> None:
        """Put the crosshair there, but never outside the scan."""
        assert self.cut is not None
        half = self.cut.step[:2] / 2
        inside = np.clip(self.to_plane(pixel), self.cut.low[:2] + half, self.cut.low[:2] + self.cut.size[:2] - half)
        self.shown.move_to(self.cut.plane.to_world(np.array([*inside, self.depth])))

    def fit(self) -> None:
        if self.cut:
            self.centre, self.zoom = (self.cut.low + self.cut.size / 2)[:2], 1.0
            self._place()

    def zoom_by(self, factor: float, about: QPointF) -> None:
        fixed = self.to_plane(about)
        self.zoom = float(np.clip(self.zoom * factor, *_ZOOM_RANGE))
        self._place()
        self.centre = self.centre + fixed - self.to_plane(about)
        self._place()

    def pan_by(self, pixels: QPointF) -> None:
        self.centre = self.centre - np.array([pixels.x(), pixels.y()]) / self.scale_factor
        self._place()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    focusOutEvent = focusInEvent

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def _place(self) -> None:
        if self.cut:
            self._size = max(self.width(), 1), max(self.height(), 1)
            self.scale_factor = float(self.zoom * np.min(self._size / self.cut.size[:2]) / _FIT_MARGIN)
            size = np.divide(self._size, self.scale_factor)
            self.setRange(QRectF(*(self.centre - size / 2), *size), padding=0, disableAutoPixel=True)
            self._redraw()

    def _rearrange(self) -> None:
        for drawn in self.drawn.values():
            self.removeItem(drawn.clip)
        self.drawn, study = {}, self.shown.study
        if study is None:
            self.cut = self._fitted_to = self.annotations = None
            return
        plane = self.shown.plane(self.name)
        # A result with other slices than its source is gone through by its own.
        self.cut = Cut.of((study.compared or study.base).volume, plane)
        for height, layer in enumerate(study.drawn):
            self.drawn[layer] = drawn = _Drawn(layer, Cut.of(layer.volume, plane))
            drawn.clip.setZValue(height)
            self.addItem(drawn.clip)
        # Zoom and pan survive a change of layers, or of scans on one grid.
        framing = (id(study), plane.axes.round(3).tolist(), self.cut.low.round(1).tolist(), self.cut.count)
        if framing != self._fitted_to:
            self._fitted_to, self.ruler = framing, None
            self.fit()
        self._redraw()

    def _redraw(self) -> None:
        if not self.cut or not self.shown.study:
            return
        shown, compared, wipe_x = self.shown, self.study.compared, self.wipe_x
        for layer, drawn in self.drawn.items():
            drawn.set_smooth(shown.smooth)
            drawn.clip.setVisible(not (layer is compared and shown.flickered_off))
            drawn.image.setOpacity(1.0 if layer is self.study.base or layer.outlined else layer.opacity)
            drawn.show_from(self.to_plane(QPointF(wipe_x, 0))[0] if layer is compared and wipe_x is not None else None)
        if (annotations := self._annotate()) != self.annotations:  # equal ones keep what they have drawn
            self.annotations = annotations
        self._follow()
        self.catch_up()
        self.viewport().update()

    def on_move(self) -> None:
        """Where only the crosshair moves, and not by this view's mouse, it may lag a little to spare the CPU."""
        if self.cut and self.shown.study:
            if abs(self.depth - self._depth_shown) > 1e-6:
                self._follow()
            elif self.underMouse():
                self._move_crosshair()

    def catch_up(self) -> None:
        if self.cut and self.shown.study:
            self._move_crosshair()
            self.sliced.emit(self.index, self.cut.count[2])

    def _follow(self) -> None:
        depth, frame = self.depth, self.study.frame
        self._depth_shown = depth
        subtracted = self.study.compared if self.shown.compare is Compare.DIFFERENCE else None
        redrawn = [drawn.refresh(depth, frame, layer is subtracted) for layer, drawn in self.drawn.items()]
        if any(redrawn):
            self.viewport().update()

    def _move_crosshair(self) -> None:
        before, self._crosshair = self._crosshair, self.to_pixel(self.study.position).toPoint()
        if self.shown.crosshair and before != self._crosshair:
            self.viewport().update(self._crosshair_region(before, self._crosshair))

    def _crosshair_region(self, before: QPoint, after: QPoint) -> QRegion:
        """Scrolling one view moves one line in the others. Repainting only that leaves the CPU to training."""
        region = QRegion()
        for point in (before, after):
            x, y = point.x(), point.y()
            region += QRect(x - 12, y - 12, 25, 25)
            if before.x() != after.x():
                region += QRect(x - 1, 0, 3, self.height())
            if before.y() != after.y():
                region += QRect(0, y - 1, self.width(), 3)
        return region

    def badge(self) -> str:
        compared = self.study.compared
        showing = [layer for layer in self.drawn if not (layer is compared and self.shown.flickered_off)]
        origins = {layer.volume.origin for layer in showing}
        lines = [origin.upper() for origin in reversed(Origin) if origin in origins - {Origin.MEASURED}]
        if compared and self.shown.compare is Compare.DIFFERENCE:
            lines.append(f"difference ±{compared.look.difference_range:.3g}")
        return "\n".join(lines)

    @property
    def title(self) -> str:
        assert self.cut is not None
        name = self.name.capitalize() if self.study.base.volume.oriented else "Slice"
        return f"{name}  {self.index + 1}/{self.cut.count[2]}"

    @property
    def measured(self) -> float | None:
        """The ruler's length, while its slice is on show."""
        if (
            self.cut
            and self.ruler
            and abs(self.cut.plane.project(self.ruler[0])[2] - self.depth) < self.cut.step[2] / 2
        ):
            return float(np.linalg.norm(self.ruler[1] - self.ruler[0]))
        return None

    def _annotate(self) -> Annotations:
        assert self.cut is not None
        volume, under = self.study.base.volume, self.study.compared and self.study.compared.baseline
        return Annotations(
            area=QRectF(self.rect()),
            pixel_ratio=self.devicePixelRatio(),
            letters=self.cut.plane.letters() if volume.oriented else ("?", "?", "?", "?"),
            badge=self.badge(),
            pixels_per_unit=self.scale_factor,
            unit="mm" if volume.calibrated else "voxels",
            wipe=self.wipe_x,
            wiped=under.volume.name if under and under.visible else "original",
            colour_bar=next(
                (_colour_bar(layer) for layer in reversed(self.drawn) if layer.volume.kind is Kind.MAP), None
            ),
        )

    def drawForeground(self, painter: QPainter, _exposed: QRectF) -> None:
        if not self.annotations or not self.shown.study:
            return
        painter.save()
        painter.resetTransform()
        if self.shown.crosshair:
            draw_crosshair(painter, self._crosshair)
        painter.drawPixmap(0, 0, self.annotations.overlay)
        draw_title(painter, self.title, self.hasFocus())
        if self.ruler and (length := self.measured) is not None:
            start, end = map(self.to_pixel, self.ruler)
            draw_ruler(painter, start, end, f"{length:.1f} {self.annotations.unit}")
        if self.brush:
            draw_brush(painter, *self.brush)
        painter.restore()
