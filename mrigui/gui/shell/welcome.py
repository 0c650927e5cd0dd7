"""What the window shows while nothing is open."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row

_FORMATS = (
    "DICOM as a folder, loose files, a zip or a CD",
    "NIfTI, MGZ, NRRD, MetaImage, PAR/REC, MINC and AFNI",
    "NumPy and MATLAB arrays",
    "Raw k-space: ISMRMRD, fastMRI, BART",
    "A workspace that you saved",
)


def welcome_page(actions: Mapping[str, Callable[[], object]]) -> QWidget:
    """An invitation to drop a scan, with a button for each action."""
    picture = QLabel()
    picture.setPixmap(theme.icon("tray-arrow-down", theme.FAINT).pixmap(64))
    lines = (picture, label("Drop a scan here", "title"), label("\n".join(_FORMATS), "muted"))
    for line in lines:
        line.setAlignment(Qt.AlignmentFlag.AlignCenter)
    buttons = row(STRETCH, *(button(text, action) for text, action in actions.items()), STRETCH)
    return holding(column(STRETCH, *lines, buttons, STRETCH, spacing=14))
