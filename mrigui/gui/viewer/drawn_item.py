"""One item's picture in one view."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap, QTransform
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QGraphicsRectItem

from mrigui.gui.scene import LatestPictures, Picture
from mrigui.gui.viewer.pictures import coloured_slice, difference_picture
from mrigui.gui.widgets.basics import pixmap_of
from mrigui.scans.geometry.sections import Cut, Plane
from mrigui.scans.geometry.slants import Slant
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_EVERYWHERE = 1e6
_Drawing = tuple[QPixmap, QTransform]


class DrawnItem:
    """The graphics that show one item. Its picture is made again only when something that it depends on changes."""

    def __init__(self, patient: OpenPatient, item: Item, plane: Plane, latest: LatestPictures) -> None:
        volume = patient.placed(item)
        self._latest = latest
        self._key = (item.id, (plane.axes @ volume.affine[:3]).tobytes())
        self.cut = Cut.of(volume, plane)
        is_slanted = self.cut.order is None and volume.kind is not Kind.COLOUR
        self._slant = Slant.of(volume, plane) if is_slanted else None
        self.clip = QGraphicsRectItem(-_EVERYWHERE, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemHasNoContents)
        # Qt paints this without Python, in half the time that pyqtgraph's ImageItem takes.
        self.image = QGraphicsPixmapItem(self.clip)
        self.image.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self._magnification = 1
        self._picture: Picture | None = None

    def refresh(self, patient: OpenPatient, item: Item, depth: float, as_difference: bool = False) -> bool:
        """Show the slice at this depth, and say whether the picture changed."""
        frame = patient.display.frame
        place = self.cut.slice_at(depth) if self.cut.order else round(depth, 3)
        magnification = self._magnification if patient.look_of(item).outlined else None
        state = (place, frame, as_difference, patient.window_of(item), magnification, item.revision)
        if self._picture and state == self._picture.state:
            return False
        picture = self._latest.get(self._key)
        if not picture or picture.state != state:
            picture = Picture(state, *self._drawing(patient, item, depth, as_difference))
            self._latest[self._key] = picture
        self._picture = picture
        self.image.setPixmap(picture.pixmap)
        self.image.setTransform(picture.to_plane)
        return True

    def _drawing(self, patient: OpenPatient, item: Item, depth: float, as_difference: bool) -> _Drawing:
        frame = patient.display.frame
        if as_difference:
            return self._upright(difference_picture(patient, item, self.cut, depth, frame))
        if not self._slant:
            cut_out = self.cut.pixels(item.volume if self.cut.order else patient.placed(item), depth, frame)
            return self._upright(
                None if cut_out is None else coloured_slice(patient, item, cut_out, self._magnification)
            )
        pixels = self._slant.pixels(item.volume.frame(frame), depth, nearest=item.is_coded)
        pixmap = pixmap_of(coloured_slice(patient, item, pixels, self._magnification))
        placement = self._slant.placement(depth)
        placement[:2] *= len(pixels) / pixmap.height()  # outlines are drawn on a finer grid
        return pixmap, QTransform(*placement.ravel().tolist())

    def _upright(self, picture: Array | None) -> _Drawing:
        """A picture that fills the cut's box, or an empty one where the plane misses the item."""
        if picture is None:
            return QPixmap(), QTransform()
        width, height, _ = self.cut.size.tolist()
        left, top, _ = self.cut.low.tolist()
        return pixmap_of(picture), QTransform(width / picture.shape[1], 0, 0, height / len(picture), left, top)

    def set_scale(self, pixels_per_millimetre: float) -> None:
        self._magnification = int(pixels_per_millimetre * self.cut.step[:2].min())

    def set_smooth(self, smooth: bool) -> None:
        modes = Qt.TransformationMode
        self.image.setTransformationMode(modes.SmoothTransformation if smooth else modes.FastTransformation)

    def show_from(self, left: float | None) -> None:
        """Hide the picture to the left of a line, in the plane's millimetres. None shows all of it."""
        self.clip.setFlag(QGraphicsItem.GraphicsItemFlag.ItemClipsChildrenToShape, left is not None)
        self.clip.setRect(-_EVERYWHERE if left is None else left, -_EVERYWHERE, 2 * _EVERYWHERE, 2 * _EVERYWHERE)
