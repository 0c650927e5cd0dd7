"""A row of titled pictures."""

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from mrigui.engine.events import PictureRow
from mrigui.engine.pictures import as_bytes
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import pixmap_of

_TITLE, _GAP = 20, 4


class Preview(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.pictures: dict[str, QPixmap] = {}
        self.setMinimumHeight(120)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_row(self, row: PictureRow) -> None:
        self.pictures = {title: pixmap_of(as_bytes(panel)) for title, panel in row.items()}
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(QColor(theme.MUTED))
            for index, (title, picture) in enumerate(self.pictures.items()):
                cell = self._cell(index)
                painter.drawText(
                    QRectF(cell.left(), cell.top() - _TITLE, cell.width(), _TITLE), Qt.AlignmentFlag.AlignCenter, title
                )
                painter.fillRect(cell, QColor("black"))
                size = QSizeF(picture.size()).scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatio)
                place = QRectF(cell.topLeft(), size)
                place.moveCenter(cell.center())
                painter.drawPixmap(place, picture, QRectF(picture.rect()))

    def _cell(self, index: int) -> QRectF:
        """Side by side or, in a tall place, one above the other."""
        if self.height() > self.width():
            height = self.height() / len(self.pictures)
            return QRectF(0, index * height + _TITLE, self.width(), height - _TITLE)
        width = (self.width() + _GAP) / len(self.pictures) - _GAP
        return QRectF(index * (width + _GAP), _TITLE, width, self.height() - _TITLE)
