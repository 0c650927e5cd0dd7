"""One item's picture in one view."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QGraphicsRectItem

from mrigui.gui.viewer.pictures import difference_picture, picture_of
from mrigui.gui.widgets.basics import pixmap_of
from mrigui.scans.geometry.sections import Cut
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_EVERYWHERE = 1e6


class DrawnItem:
    """The graphics that show one item. Its picture is made again only when something that it depends on changes."""

    def __init__(self, cut: Cut) -> None:
        self.cut = cut
        self.clip = QGraphicsRectItem(-_EVERYWHERE, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemHasNoContents)
        # Qt paints this without Python, in half the time that pyqtgraph's ImageItem takes.
        self.image = QGraphicsPixmapItem(self.clip)
        self.image.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self.image.setPos(*cut.low[:2])
        self._shape: tuple[int, ...] = ()
        self._drawn_for: object = None

    def refresh(self, patient: OpenPatient, item: Item, depth: float, as_difference: bool) -> bool:
        """Show the slice at this depth, and say whether the picture changed."""
        frame = patient.display.frame
        place = self.cut.slice_at(depth) if self.cut.order else round(depth, 3)
        state = (place, frame, as_difference, patient.window_of(item), patient.look_of(item).outlined, item.revision)
        if state == self._drawn_for:
            return False
        self._drawn_for = state
        make_picture = difference_picture if as_difference else picture_of
        picture = make_picture(patient, item, self.cut, depth, frame)
        self.image.setVisible(picture is not None)
        if picture is not None:
            self.image.setPixmap(pixmap_of(picture))
            if picture.shape != self._shape:
                self._shape = picture.shape
                millimetres_per_pixel = self.cut.size[:2] / picture.shape[1::-1]
                self.image.setTransform(QTransform.fromScale(*millimetres_per_pixel))
        return True

    def set_smooth(self, smooth: bool) -> None:
        modes = Qt.TransformationMode
        self.image.setTransformationMode(modes.SmoothTransformation if smooth else modes.FastTransformation)

    def show_from(self, left: float | None) -> None:
        """Hide the picture to the left of a line, in the plane's millimetres. None shows all of it."""
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape, left is not None)
        self.clip.setRect(-_EVERYWHERE if left is None else left, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
