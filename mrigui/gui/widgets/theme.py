"""Colours, icons and the style sheet."""

from string import Template

import pyqtgraph as pg
import qtawesome
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from mrigui.files import RESOURCES

ACCENT, WARNING, ERROR = "#4db6e8", "#f0b849", "#f0796f"
TEXT, MUTED, FAINT = "#d8dee6", "#929dab", "#5c6673"
FIELD, PANEL, RAISED, LINE, SELECTED = "#0f1216", "#181c22", "#242a33", "#303843", "#1f4257"
CURVES = (ACCENT, "#f0b849", "#7ed491", "#e58fd0", "#f0796f", "#a99bf5", "#6fdad4", "#c9cf6a")


def icon(name: str, colour: str = TEXT) -> QIcon:
    """From Material Design Icons, the one icon set."""
    found: QIcon = qtawesome.icon(f"mdi6.{name}", color=colour, color_disabled=FAINT)
    return found


def apply(application: QApplication) -> None:
    application.setStyle("Fusion")
    role = QPalette.ColorRole
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.HighlightedText), TEXT),
        ((role.Base,), FIELD),
        ((role.AlternateBase,), PANEL),
        ((role.Highlight,), SELECTED),
        ((role.PlaceholderText,), FAINT),
        ((role.Link, role.Accent), ACCENT),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    application.setPalette(palette)
    colours = {"accent": ACCENT, "warning": WARNING, "text": TEXT, "muted": MUTED, "faint": FAINT, "field": FIELD}
    colours |= {"panel": PANEL, "raised": RAISED, "line": LINE, "selected": SELECTED, "resources": RESOURCES.as_posix()}
    application.setStyleSheet(Template((RESOURCES / "style.qss").read_text("utf-8")).safe_substitute(colours))
    application.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    pg.setConfigOptions(imageAxisOrder="row-major", background=FIELD, foreground=MUTED)
