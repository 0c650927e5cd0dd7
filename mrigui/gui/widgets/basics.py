"""Small pieces that every part of the window uses. Text from files and users is always shown as plain text."""

import html
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import (
    QAbstractItemView,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QWidget,
)

from mrigui.gui.widgets import theme
from mrigui.scans.voxels import Array

_PROGRESS_STEPS = 1000
_SWATCH_SIDE = 12
_FORMAT_BY_BANDS = {
    1: QImage.Format.Format_Grayscale8,
    3: QImage.Format.Format_RGB888,
    4: QImage.Format.Format_RGBA8888,
}


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Make a plain-text label. `role` picks its look from the style sheet."""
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
    """Make the small heading, in capitals, that stands above a group of controls."""
    return label(text.upper(), "heading")


def tooltip(text: str) -> str:
    """Turn plain text into a tooltip that shows it as it is. Qt would otherwise guess whether the text is HTML."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def button(text: str, action: Callable[[], object], icon: str = "", role: str = "") -> QPushButton:
    """Make a button that calls `action`. `icon` is a name for `theme.icon`, and `role` picks the button's look."""
    widget = QPushButton(text)
    widget.setProperty("role", role)
    if role == "flat":  # these stand by the views, which a click must leave the keys to
        widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if icon:
        widget.setIcon(theme.icon(icon, theme.FIELD if role == "primary" else theme.TEXT))
    widget.clicked.connect(lambda: action())  # the lambda drops the `checked` that Qt would pass
    return widget


def without_default_button(dialog: QWidget) -> None:
    """Keep Enter in a dialog's fields from pressing one of its buttons."""
    for each in dialog.findChildren(QPushButton):
        each.setAutoDefault(False)


def table(*titles: str) -> QTreeWidget:
    """Make a flat, read-only table with these column titles."""
    widget = QTreeWidget()
    widget.setHeaderLabels(titles)
    widget.setRootIsDecorated(False)
    widget.setUniformRowHeights(True)
    widget.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    return widget


def fit_columns(widget: QTreeWidget, padding: int = 16) -> None:
    """Make each column of a table as wide as its contents, plus `padding` pixels."""
    widget.setColumnWidth(widget.columnCount() - 1, 1)  # the last one stretches
    for index in range(widget.columnCount() - 1):
        widget.resizeColumnToContents(index)
        widget.setColumnWidth(index, widget.columnWidth(index) + padding)


class ProgressBar(QProgressBar):
    """A progress bar without text."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextVisible(False)
        self.show_share(0)

    def show_share(self, share: float | None) -> None:
        """Show the share that is done, from 0 to 1. With None, the bar only shows that work is going on."""
        self.setRange(0, 0 if share is None else _PROGRESS_STEPS)
        self.setValue(round(_PROGRESS_STEPS * (share or 0)))


def pixmap_of(pixels: Array) -> QPixmap:
    """Make a pixmap from an array of bytes: grey, RGB or RGBA.

    None of those is a pixmap's own format, so the pixmap gets a copy and outlives the array.
    """
    pixels = np.ascontiguousarray(pixels)
    height, width, bands = pixels.reshape(*pixels.shape[:2], -1).shape
    image = QImage(pixels.data, width, height, width * bands, _FORMAT_BY_BANDS[bands])
    return QPixmap.fromImage(image)


def swatch(*colours: tuple[int, int, int]) -> QPixmap:
    """Make a small square of one colour, or of several side by side."""
    stripes = np.array([colours], np.uint8)
    return pixmap_of(stripes).scaled(_SWATCH_SIDE, _SWATCH_SIDE)
