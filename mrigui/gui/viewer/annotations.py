"""What is written over a view, in screen pixels: letters, scale bar, crosshair, ruler, and what is computed."""

import math
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from mrigui.gui import theme

_MARGIN, _CROSSHAIR_GAP = 6, 10
_Align = Qt.AlignmentFlag


@dataclass(frozen=True)
class Annotations:
    title: str
    letters: tuple[str, str, str, str]
    badge: str
    """Says that the picture is not a measurement."""
    pixels_per_unit: float
    unit: str
    crosshair: QPointF | None
    wipe: float | None
    ruler: tuple[QPointF, QPointF, float] | None

    def paint(self, painter: QPainter, area: QRectF) -> None:
        inner = area.adjusted(_MARGIN, _MARGIN - 2, -_MARGIN, 2 - _MARGIN)
        if self.crosshair is not None:
            _crosshair(painter, area, self.crosshair)
        if self.wipe is not None:
            _wipe(painter, inner, self.wipe)
        _text(painter, inner, _Align.AlignTop | _Align.AlignLeft, self.title, theme.MUTED)
        sides = (_Align.AlignLeft, _Align.AlignRight), (_Align.AlignTop, _Align.AlignBottom)
        places = [side | _Align.AlignVCenter for side in sides[0]] + [side | _Align.AlignHCenter for side in sides[1]]
        for place, letters in zip(places, self.letters, strict=True):
            _text(painter, inner, place, letters, theme.TEXT)
        _text(painter, inner, _Align.AlignTop | _Align.AlignRight, self.badge, theme.WARNING)
        self._scale_bar(painter, inner)
        if self.ruler:
            self._ruler(painter, *self.ruler)

    def _scale_bar(self, painter: QPainter, area: QRectF) -> None:
        length = round_length(area.width() / 5 / self.pixels_per_unit)
        right, y = area.right(), area.bottom() - 3
        left = right - length * self.pixels_per_unit
        painter.setPen(QColor(theme.TEXT))
        painter.drawPolyline([QPointF(left, y - 4), QPointF(left, y), QPointF(right, y), QPointF(right, y - 4)])
        above = area.adjusted(0, 0, -4, -7)
        _text(painter, above, _Align.AlignBottom | _Align.AlignRight, f"{length:g} {self.unit}", theme.MUTED)

    def _ruler(self, painter: QPainter, start: QPointF, end: QPointF, length: float) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(theme.WARNING), 1.5))
        painter.drawLine(start, end)
        for point in (start, end):
            painter.drawEllipse(point, 2.5, 2.5)
        beside = QRectF(end.x() + 8, end.y() - 22, 120, 20)
        _text(painter, beside, _Align.AlignLeft | _Align.AlignVCenter, f"{length:.1f} {self.unit}", theme.WARNING)


def round_length(longest: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that fits."""
    power = math.pow(10, math.floor(math.log10(longest)))
    return power * max((digit for digit in (2, 5) if digit * power <= longest), default=1)


def _text(painter: QPainter, area: QRectF, place: Qt.AlignmentFlag, text: str, colour: str) -> None:
    """On a dark patch, so that it can be read over bright tissue."""
    box = painter.boundingRect(area, place, text).adjusted(-2, 0, 2, 0)
    if text and (not painter.hasClipping() or painter.clipBoundingRect().intersects(box)):
        painter.fillRect(box, QColor(0, 0, 0, 150))
        painter.setPen(QColor(colour))
        painter.drawText(area, place, text)


def _crosshair(painter: QPainter, area: QRectF, centre: QPointF) -> None:
    colour, x, y = QColor(theme.ACCENT), round(centre.x()), round(centre.y())
    colour.setAlpha(150)
    painter.setPen(colour)
    painter.drawLine(x, min(0, y - _CROSSHAIR_GAP), x, y - _CROSSHAIR_GAP)
    painter.drawLine(x, y + _CROSSHAIR_GAP, x, max(y + _CROSSHAIR_GAP, int(area.bottom())))
    painter.drawLine(min(0, x - _CROSSHAIR_GAP), y, x - _CROSSHAIR_GAP, y)
    painter.drawLine(x + _CROSSHAIR_GAP, y, max(x + _CROSSHAIR_GAP, int(area.right())), y)


def _wipe(painter: QPainter, area: QRectF, x: float) -> None:
    painter.setPen(QColor(theme.WARNING))
    painter.drawLine(QPointF(x, area.top() + 20), QPointF(x, area.bottom() - 20))
    y = area.bottom() - 42
    painter.fillRect(QRectF(x - 2, y, 5, 20), QColor(theme.WARNING))
    _text(painter, QRectF(x - 108, y, 100, 20), _Align.AlignRight | _Align.AlignVCenter, "original", theme.MUTED)
    _text(painter, QRectF(x + 9, y, 100, 20), _Align.AlignLeft | _Align.AlignVCenter, "result", theme.WARNING)
