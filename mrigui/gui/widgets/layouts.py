"""Arranging widgets in rows, columns and scroll areas."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

_WIDEST_LINE = 4000
_LEAST_STRIP_WIDTH = 700
STRETCH = None
"""An item of a row or a column that takes up the space that is left over."""


def _fill(layout: QBoxLayout, items: Iterable[QWidget | QLayout | None], margin: int, spacing: int) -> None:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is STRETCH:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)


def row(*items: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QHBoxLayout:
    """Lay widgets and layouts out from left to right."""
    layout = QHBoxLayout()
    _fill(layout, items, margin, spacing)
    return layout


def column(*items: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QVBoxLayout:
    """Lay widgets and layouts out from top to bottom."""
    layout = QVBoxLayout()
    _fill(layout, items, margin, spacing)
    return layout


def holding(layout: QLayout) -> QWidget:
    """Wrap a layout in a widget, for the places where Qt takes only a widget."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


class Flowing(QWidget):
    """A main part with its controls below it or, where the room is a wide strip, beside it."""

    def __init__(self, main: QLayout, controls: QLayout) -> None:
        super().__init__()
        self._box = column(main, controls)
        self._box.setStretch(0, 1)
        self.setLayout(self._box)

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_strip = self.width() > max(_LEAST_STRIP_WIDTH, 2 * self.height())
        self._box.setDirection(QBoxLayout.Direction.LeftToRight if is_strip else QBoxLayout.Direction.TopToBottom)


def clipped(line: QLabel) -> QWidget:
    """Wrap a label whose text keeps changing in a widget that cuts it off at the right.

    If the label were in a layout, each change would lay the whole window out again.
    """
    holder = QWidget()
    line.setParent(holder)
    line.setFixedSize(_WIDEST_LINE, line.fontMetrics().height())
    holder.setFixedHeight(line.height())
    return holder


def scrolling(layout: QLayout) -> QScrollArea:
    """Wrap a layout in an area that scrolls up and down."""
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(holding(layout))
    return area
