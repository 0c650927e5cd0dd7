"""A row of titled pictures."""

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QSizePolicy, QWidget

from mrigui.engine.events import Picture, PictureRow, is_error_map
from mrigui.engine.pictures import as_bytes
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import pixmap_of

_TITLE_HEIGHT = 20
_GAP = 4
_BAR_HEIGHT = 8
_BAR_WIDTH = 80
_NUMBER_WIDTH = 40


class Preview(QWidget):
    """A row of titled pictures, such as a model's input, output, target and error."""

    def __init__(self) -> None:
        super().__init__()
        self.pictures: dict[str, QPixmap] = {}
        self.error_maps: dict[str, Picture] = {}
        """Those of the pictures that get a bar with their scale."""
        self.setMinimumHeight(120)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_row(self, row: PictureRow) -> None:
        self.pictures = {title: pixmap_of(as_bytes(picture)) for title, picture in row.items()}
        self.error_maps = {title: picture for title, picture in row.items() if is_error_map(title, picture)}
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(QColor(theme.MUTED))
            for index, (title, picture) in enumerate(self.pictures.items()):
                _draw_titled(painter, self._cell(index), title, picture)
                if title in self.error_maps:
                    _draw_scale(painter, self._cell(index), self.error_maps[title])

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


def _draw_scale(painter: QPainter, cell: QRectF, picture: Picture) -> None:
    """Draw a bar from black to white at the foot of a cell, between the values that those two stand for."""
    bar = QRectF(cell.center().x() - _BAR_WIDTH / 2, cell.bottom() - 2 * _BAR_HEIGHT, _BAR_WIDTH, _BAR_HEIGHT)
    shades = QLinearGradient(bar.topLeft(), bar.topRight())
    shades.setColorAt(0, QColor("black"))
    shades.setColorAt(1, QColor("white"))
    painter.fillRect(bar.adjusted(-_NUMBER_WIDTH, -_GAP, _NUMBER_WIDTH, _GAP), QColor("black"))
    painter.fillRect(bar, shades)
    painter.drawRect(bar)
    line = bar.adjusted(-_GAP, -_BAR_HEIGHT, _GAP, _BAR_HEIGHT)
    middle = Qt.AlignmentFlag.AlignVCenter
    painter.drawText(line.translated(-line.width(), 0), Qt.AlignmentFlag.AlignRight | middle, f"{picture.low:.3g}")
    painter.drawText(line.translated(line.width(), 0), Qt.AlignmentFlag.AlignLeft | middle, f"{picture.high:.3g}")
