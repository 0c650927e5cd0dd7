"""Small pieces that every part of the window uses. Text from files and users is always shown as plain text."""

import html
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QColor, QDropEvent, QImage, QPixmap
from PySide6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QTreeWidget,
    QVBoxLayout,
    QWidget,
)

from mrigui.gui import theme
from mrigui.scans.volume import Array

_MESSAGE_LINES = 4
_WIDEST_LINE = 4000
STRETCH = None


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


def dropped_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def accept_drop(event: QDropEvent) -> None:
    """Never the proposed action: with Shift that is a move, after which a file manager may delete the scan."""
    if dropped_paths(event.mimeData()):
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()


def confirm(parent: QWidget, question: str, detail: str, yes: str) -> bool:
    box = QMessageBox(QMessageBox.Icon.NoIcon, "mrigui", f"{question}\n\n{detail}", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    agree = box.addButton(yes, QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.exec()
    box.deleteLater()
    return box.clickedButton() is agree


class MessageBar(QFrame):
    """Errors and notes, in place, until they are dismissed or out of date."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("messages")
        self.lines: list[str] = []
        self._icon, self._text, close = QLabel(), label(wrap=True), QToolButton()
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        close.setIcon(theme.icon("close"))
        close.setToolTip("Dismiss")
        close.clicked.connect(self.clear)
        layout = row(self._icon, self._text, close, margin=6, spacing=8)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.clear()

    def clear(self) -> None:
        self.lines = []
        self.setProperty("level", "note")
        self.hide()

    def clear_errors(self) -> None:
        """Before another try. Notes on the scan still hold."""
        if self.property("level") == "error":
            self.clear()

    def show_error(self, text: str) -> None:
        self.setProperty("level", "error")
        self.lines.insert(0, text)
        self._show()

    def show_notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.lines += notes
            self._show()

    def _show(self) -> None:
        self.lines = list(dict.fromkeys(self.lines))
        more = len(self.lines) - _MESSAGE_LINES
        self._text.setText("\n".join(self.lines[:_MESSAGE_LINES] + [f"and {more} more (hover to read)"] * (more > 0)))
        self._text.setToolTip(tooltip("\n".join(self.lines[:50])) if more > 0 else "")
        colour = theme.ERROR if self.property("level") == "error" else theme.WARNING
        self._icon.setPixmap(theme.icon("alert-circle-outline", colour).pixmap(18))
        self.style().polish(self)
        self.show()
