"""Small pieces that every part of the window uses. Text from files and users is always shown as plain text."""

import html
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QImage, QPixmap
from PySide6.QtWidgets import (
    QAbstractItemView,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
)

from mrigui.gui.widgets import theme
from mrigui.scans.voxels import Array


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setProperty("role", role)
    if wrap:
        widget.setWordWrap(True)
        # A long path must not widen its panel.
        policy = widget.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
        widget.setSizePolicy(policy)
    return widget


def heading(text: str) -> QLabel:
    return label(text.upper(), "heading")


def tooltip(text: str) -> str:
    """Qt would otherwise guess whether the text is HTML."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def button(text: str, action: Callable[[], object], icon: str = "", role: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setProperty("role", role)
    if icon:
        widget.setIcon(theme.icon(icon, theme.FIELD if role == "primary" else theme.TEXT))
    widget.clicked.connect(lambda: action())
    return widget


def table(*titles: str) -> QTreeWidget:
    widget = QTreeWidget()
    widget.setHeaderLabels(titles)
    widget.setRootIsDecorated(False)
    widget.setUniformRowHeights(True)
    widget.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    return widget


def fit_columns(widget: QTreeWidget, padding: int = 16) -> None:
    widget.setColumnWidth(widget.columnCount() - 1, 1)  # the last one stretches
    for index in range(widget.columnCount() - 1):
        widget.resizeColumnToContents(index)
        widget.setColumnWidth(index, widget.columnWidth(index) + padding)


class ProgressBar(QProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self.setTextVisible(False)
        self.show_share(0)

    def show_share(self, share: float | None) -> None:
        """None while the share is unknown."""
        self.setRange(0, 0 if share is None else 1000)
        self.setValue(round(1000 * (share or 0)))


def pixmap_of(pixels: Array) -> QPixmap:
    """From bytes: grey, RGB or RGBA. None of those is a pixmap's own format, so it gets a copy."""
    pixels = np.ascontiguousarray(pixels)
    formats = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}
    height, width, bands = pixels.reshape(*pixels.shape[:2], -1).shape
    return QPixmap.fromImage(QImage(pixels.data, width, height, width * bands, formats[bands]))


def swatch(colour: tuple[int, int, int]) -> QPixmap:
    square = QPixmap(12, 12)
    square.fill(QColor(*colour))
    return square
