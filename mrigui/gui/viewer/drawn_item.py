"""One item's picture in one view."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap, QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QGraphicsRectItem

from mrigui.gui.viewer.pictures import coloured_slice, difference_picture
from mrigui.gui.widgets.basics import pixmap_of
from mrigui.scans.geometry.sections import Cut, Plane
from mrigui.scans.geometry.slants import Slant
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_EVERYWHERE = 1e6


class DrawnItem:
    """The graphics that show one item. Its picture is made again only when something that it depends on changes."""

    def __init__(self, patient: OpenPatient, item: Item, plane: Plane) -> None:
        volume = patient.placed(item)
        self.cut = Cut.of(volume, plane)
        is_slanted = self.cut.order is None and volume.kind is not Kind.COLOUR
        self._slant = Slant.of(volume, plane) if is_slanted else None
        self.clip = QGraphicsRectItem(-_EVERYWHERE, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemHasNoContents)
        # Qt paints this without Python, in half the time that pyqtgraph's ImageItem takes.
        self.image = QGraphicsPixmapItem(self.clip)
        self.image.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self._drawn_for: object = None

    def refresh(self, patient: OpenPatient, item: Item, depth: float, as_difference: bool = False) -> bool:
        """Show the slice at this depth, and say whether the picture changed."""
        frame = patient.display.frame
        place = self.cut.slice_at(depth) if self.cut.order else round(depth, 3)
        state = (place, frame, as_difference, patient.window_of(item), patient.look_of(item).outlined, item.revision)
        if state == self._drawn_for:
            return False
        self._drawn_for = state
        if as_difference:
            self._show_upright(difference_picture(patient, item, self.cut, depth, frame))
        elif self._slant:
            pixels = self._slant.pixels(item.volume.frame(frame), depth, nearest=item.is_coded)
            pixmap = pixmap_of(coloured_slice(patient, item, pixels))
            placement = self._slant.placement(depth)
            placement[:2] *= pixels.shape[0] / pixmap.height()  # outlines are drawn on a finer grid
            self._show(pixmap, QTransform(*placement.ravel().tolist()))
        else:
            cut_out = self.cut.pixels(item.volume if self.cut.order else patient.placed(item), depth, frame)
            self._show_upright(None if cut_out is None else coloured_slice(patient, item, cut_out))
        return True

    def _show_upright(self, picture: Array | None) -> None:
        """Show a picture that fills the cut's box."""
        if picture is None:
            self.image.hide()
            return
        width, height, _ = self.cut.size.tolist()
        left, top, _ = self.cut.low.tolist()
        self._show(pixmap_of(picture), QTransform(width / picture.shape[1], 0, 0, height / len(picture), left, top))

    def _show(self, pixmap: QPixmap, to_plane: QTransform) -> None:
        self.image.setPixmap(pixmap)
        self.image.setTransform(to_plane)
        self.image.show()

    def set_smooth(self, smooth: bool) -> None:
        modes = Qt.TransformationMode
        self.image.setTransformationMode(modes.SmoothTransformation if smooth else modes.FastTransformation)

    def show_from(self, left: float | None) -> None:
        """Hide the picture to the left of a line, in the plane's millimetres. None shows all of it."""
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape, left is not None)
        self.clip.setRect(-_EVERYWHERE if left is None else left, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
