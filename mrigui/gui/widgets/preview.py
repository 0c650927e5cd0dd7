"""A row of titled pictures."""

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from mrigui.engine.events import PictureRow
from mrigui.engine.pictures import as_bytes
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import pixmap_of

_TITLE_HEIGHT = 20
_GAP = 4


class Preview(QWidget):
    """A row of titled pictures, such as a model's input, output, target and error."""

    def __init__(self) -> None:
        super().__init__()
        self.pictures: dict[str, QPixmap] = {}
        self.setMinimumHeight(120)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_row(self, row: PictureRow) -> None:
        self.pictures = {title: pixmap_of(as_bytes(picture)) for title, picture in row.items()}
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(QColor(theme.MUTED))
            for index, (title, picture) in enumerate(self.pictures.items()):
                _draw_titled(painter, self._cell(index), title, picture)

    def _cell(self, index: int) -> QRectF:
        """Find a picture's place. The pictures stand side by side or, in a tall widget, one above the other."""
        if self.height() > self.width():
            height = self.height() / len(self.pictures)
            return QRectF(0, index * height + _TITLE_HEIGHT, self.width(), height - _TITLE_HEIGHT)
        width = (self.width() + _GAP) / len(self.pictures) - _GAP
        return QRectF(index * (width + _GAP), _TITLE_HEIGHT, width, self.height() - _TITLE_HEIGHT)


def _draw_titled(painter: QPainter, cell: QRectF, title: str, picture: QPixmap) -> None:
    """Draw a picture as large as it fits in the middle of `cell`, and its title above the cell."""
    title_place = QRectF(cell.left(), cell.top() - _TITLE_HEIGHT, cell.width(), _TITLE_HEIGHT)
    painter.drawText(title_place, Qt.AlignmentFlag.AlignCenter, title)
    painter.fillRect(cell, QColor("black"))
    size = QSizeF(picture.size()).scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatio)
    place = QRectF(cell.topLeft(), size)
    place.moveCenter(cell.center())
    painter.drawPixmap(place, picture, QRectF(picture.rect()))
