"""What is written over a view, in screen pixels: caption, letters, scale bar, crosshair, and what is computed."""

import math
from dataclasses import dataclass
from functools import cached_property

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPixmap

from mrigui.gui.viewer.colours import colour_table
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import pixmap_of

_MARGIN = 6
_CROSSHAIR_GAP = 10
_LETTER_ROOM = 14
"""Half the width that the letters at the top of a view are given."""
_SHADE = QColor(0, 0, 0, 150)
_CROSSHAIR = QColor(f"#96{theme.ACCENT[1:]}")
_FAR = 20_000
_Align = Qt.AlignmentFlag
_EDGES = (
    _Align.AlignLeft | _Align.AlignVCenter,
    _Align.AlignRight | _Align.AlignVCenter,
    _Align.AlignTop | _Align.AlignHCenter,
    _Align.AlignBottom | _Align.AlignHCenter,
)
"""Where the four orientation letters go."""


@dataclass(frozen=True)
class ColourBar:
    """The scale of a map, with the text for its two ends."""

    colour_map: str
    low: str
    high: str

    def draw(self, painter: QPainter, area: QRectF) -> None:
        height = min(110, area.height() / 4)
        bar = QRectF(area.left(), area.bottom() - 18 - height, 9, height)
        picture = pixmap_of(colour_table(self.colour_map)[:0:-1, None])
        painter.fillRect(bar, Qt.GlobalColor.black)
        painter.drawPixmap(bar, picture, QRectF(picture.rect()))
        draw_text(painter, QRectF(bar.left(), bar.top() - 18, 120, 18), _Align.AlignLeft, self.high, theme.MUTED)
        draw_text(painter, QRectF(bar.left(), bar.bottom() + 2, 120, 18), _Align.AlignLeft, self.low, theme.MUTED)


@dataclass(frozen=True)
class Annotations:
    """The text and marks that stay the same from slice to slice. They are drawn once, and laid over each."""

    area: QRectF
    pixel_ratio: float
    series: str
    date: str
    thickness: str
    letters: tuple[str, str, str, str]
    badge: str
    """Says that the picture is not a measurement."""
    pixels_per_unit: float
    unit: str
    wipe: float | None
    wiped: str
    """What lies to the left of the wipe."""
    colour_bar: ColourBar | None
    is_framed: bool
    """Whether a frame marks the view as the active one."""

    def draw(self, painter: QPainter, title: str, focused: bool) -> None:
        """Lay them over a view, with the title of its slice under the caption."""
        painter.drawPixmap(0, 0, self._overlay)
        line = self._caption_line(painter, 2 if self.date else 1)
        text = f"{title}  {self.thickness}"
        if painter.fontMetrics().horizontalAdvance(text) > self.area.width() / 2:
            text = f"{title}\n{self.thickness}"
        draw_text(painter, line, _Align.AlignLeft, text.strip(), theme.ACCENT if focused else theme.MUTED)

    def _caption_line(self, painter: QPainter, number: int) -> QRectF:
        """The room from one line of the top left corner downwards."""
        return self.area.adjusted(_MARGIN, _MARGIN - 2 + number * painter.fontMetrics().height(), -_MARGIN, 0)

    def _caption(self, painter: QPainter) -> None:
        room = round(self.area.width() / 2 - _MARGIN - _LETTER_ROOM)
        # Series differ at the end of their names.
        series = painter.fontMetrics().elidedText(self.series, Qt.TextElideMode.ElideLeft, room)
        draw_text(painter, self._caption_line(painter, 0), _Align.AlignLeft, series, theme.TEXT)
        draw_text(painter, self._caption_line(painter, 1), _Align.AlignLeft, self.date, theme.TEXT)

    @cached_property
    def _overlay(self) -> QPixmap:
        picture = QPixmap((self.area.size() * self.pixel_ratio).toSize())
        picture.setDevicePixelRatio(self.pixel_ratio)
        picture.fill(Qt.GlobalColor.transparent)
        inner = self.area.adjusted(_MARGIN, _MARGIN - 2, -_MARGIN, 2 - _MARGIN)
        with QPainter(picture) as painter:
            if self.wipe is not None:
                _wipe(painter, inner, self.wipe, self.wiped)
            for place, letters in zip(_EDGES, self.letters, strict=True):
                draw_text(painter, inner, place, letters, theme.TEXT)
            draw_text(painter, inner, _Align.AlignTop | _Align.AlignRight, self.badge, theme.WARNING)
            self._caption(painter)
            self._scale_bar(painter, inner)
            if self.is_framed:
                painter.setPen(QColor(theme.ACCENT))
                painter.drawRect(self.area.adjusted(0.5, 0.5, -0.5, -0.5))
            if self.colour_bar:
                self.colour_bar.draw(painter, inner)
        return picture

    def _scale_bar(self, painter: QPainter, area: QRectF) -> None:
        length = round_length(area.width() / 5 / self.pixels_per_unit)
        right = area.right()
        y = area.bottom() - 3
        left = right - length * self.pixels_per_unit
        painter.setPen(QColor(theme.TEXT))
        painter.drawPolyline([QPointF(left, y - 4), QPointF(left, y), QPointF(right, y), QPointF(right, y - 4)])
        above = area.adjusted(0, 0, -4, -7)
        draw_text(painter, above, _Align.AlignBottom | _Align.AlignRight, f"{length:g} {self.unit}", theme.MUTED)


def draw_brush(painter: QPainter, centre: QPointF, radius: float) -> None:
    """Draw the brush's outline."""
    painter.setPen(QColor(theme.TEXT))
    painter.drawEllipse(centre, radius, radius)


def round_length(longest: float) -> float:
    """A scale bar's length: the largest of 1, 2 and 5 times a power of ten that fits."""
    power = math.pow(10, math.floor(math.log10(longest)))
    return power * max((digit for digit in (2, 5) if digit * power <= longest), default=1)


def draw_text(painter: QPainter, area: QRectF, place: Qt.AlignmentFlag, text: str, colour: str) -> None:
    """Write text on a dark patch, so that it can be read over bright tissue."""
    if text:
        painter.fillRect(painter.boundingRect(area, place, text).adjusted(-2, 0, 2, 0), _SHADE)
        painter.setPen(QColor(colour))
        painter.drawText(area, place, text)


def draw_crosshair(painter: QPainter, centre: QPoint) -> None:
    """Draw two lines that leave a gap where they would cross."""
    x = centre.x()
    y = centre.y()
    for start in (-_FAR - _CROSSHAIR_GAP, _CROSSHAIR_GAP):
        painter.fillRect(x, y + start, 1, _FAR, _CROSSHAIR)
        painter.fillRect(x + start, y, _FAR, 1, _CROSSHAIR)


def _wipe(painter: QPainter, area: QRectF, x: float, left: str) -> None:
    painter.setPen(QColor(theme.WARNING))
    painter.drawLine(QPointF(x, area.top() + 20), QPointF(x, area.bottom() - 20))
    y = area.bottom() - 42
    painter.fillRect(QRectF(x - 2, y, 5, 20), QColor(theme.WARNING))
    draw_text(painter, QRectF(x - 108, y, 100, 20), _Align.AlignRight | _Align.AlignVCenter, left, theme.MUTED)
    draw_text(painter, QRectF(x + 9, y, 100, 20), _Align.AlignLeft | _Align.AlignVCenter, "result", theme.WARNING)
