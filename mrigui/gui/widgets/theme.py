"""Colours, icons and the style sheet."""

from string import Template

import pyqtgraph as pg
import qtawesome
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPen, QPixmap
from PySide6.QtWidgets import QApplication

from mrigui.files import RESOURCES

ACCENT = "#4db6e8"
WARNING = "#f0b849"
ERROR = "#f0796f"
MEASUREMENT = "#9df5a8"

# Text, from bright to dim.
TEXT = "#d8dee6"
MUTED = "#929dab"
FAINT = "#5c6673"

# Backgrounds and borders.
FIELD = "#0f1216"
PANEL = "#181c22"
RAISED = "#242a33"
LINE = "#303843"
SELECTED = "#1f4257"

CURVES = (ACCENT, "#f0b849", "#7ed491", "#e58fd0", "#f0796f", "#a99bf5", "#6fdad4", "#c9cf6a")


def icon(name: str, colour: str = TEXT) -> QIcon:
    """Make an icon from its name in Material Design Icons, the app's one icon set."""
    drawn: QIcon = qtawesome.icon(f"mdi6.{name}", color=colour, color_disabled=FAINT)
    return drawn


def grid_icon(rows: int, columns: int) -> QIcon:
    """Make the icon of a layout of viewports, which the icon set lacks."""
    picture = QPixmap(72, 72)
    picture.fill(Qt.GlobalColor.transparent)
    frame = QRectF(6, 10, 60, 52)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(TEXT), 5))
        painter.drawRoundedRect(frame, 4, 4)
        for line in range(1, columns):
            x = frame.left() + frame.width() * line / columns
            painter.drawLine(QLineF(x, frame.top(), x, frame.bottom()))
        for line in range(1, rows):
            y = frame.top() + frame.height() * line / rows
            painter.drawLine(QLineF(frame.left(), y, frame.right(), y))
    return QIcon(picture)


def apply(application: QApplication) -> None:
    """Give the application and its plots the dark look."""
    application.setStyle("Fusion")
    application.setPalette(_palette())
    application.setStyleSheet(_style_sheet())
    application.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    pg.setConfigOptions(imageAxisOrder="row-major", background=FIELD, foreground=MUTED)


def _palette() -> QPalette:
    roles = QPalette.ColorRole
    colours = {
        roles.WindowText: TEXT,
        roles.Text: TEXT,
        roles.ButtonText: TEXT,
        roles.HighlightedText: TEXT,
        roles.Base: FIELD,
        roles.AlternateBase: PANEL,
        roles.Highlight: SELECTED,
        roles.PlaceholderText: FAINT,
        roles.Link: ACCENT,
        roles.Accent: ACCENT,
    }
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    for role, colour in colours.items():
        palette.setColor(role, QColor(colour))
    return palette


def _style_sheet() -> str:
    template = Template((RESOURCES / "style.qss").read_text("utf-8"))
    return template.safe_substitute(
        accent=ACCENT,
        warning=WARNING,
        text=TEXT,
        muted=MUTED,
        faint=FAINT,
        field=FIELD,
        panel=PANEL,
        raised=RAISED,
        line=LINE,
        selected=SELECTED,
        resources=RESOURCES.as_posix(),
    )
