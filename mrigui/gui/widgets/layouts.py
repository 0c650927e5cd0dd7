"""Arranging widgets in rows, columns and scroll areas."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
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
STRETCH = None


def _filled(layout: QBoxLayout, items: Iterable[QWidget | QLayout | None], margin: int, spacing: int) -> None:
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
    _filled(layout := QHBoxLayout(), items, margin, spacing)
    return layout


def column(*items: QWidget | QLayout | None, margin: int = 0, spacing: int = 6) -> QVBoxLayout:
    _filled(layout := QVBoxLayout(), items, margin, spacing)
    return layout


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def clipped(line: QLabel) -> QWidget:
    """Holds a label whose text keeps changing. In a layout, each change would lay the whole window out again."""
    line.setParent(holder := QWidget())
    line.setFixedSize(_WIDEST_LINE, line.fontMetrics().height())
    holder.setFixedHeight(line.height())
    return holder


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(holding(layout))
    return area
