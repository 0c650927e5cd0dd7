"""The Help menu's two boxes."""

from PySide6.QtWidgets import QMessageBox, QWidget

from mrigui import __version__

_CONTROLS = {
    "Click or drag": "move the crosshair, or use the chosen tool",
    "Wheel, ↑ ↓, Page Up and Down": "go through the slices",
    "Right drag": "window (sideways) and level (up and down)",
    "Ctrl + wheel, + and −": "zoom",
    "Middle drag, Shift + drag": "pan",
    "Double click, M": "maximise one view, and back",
    "F": "fit the scan to the views",
    "1, 2, 4, 6 and 3": "so many viewports, or the three planes",
    "Drag from the list": "show a series in a viewport",
    "V": "show the next plane in the active viewport",
    "X": "flicker between a scan and its prior",
    "R, D, A, O, H": "measure a length, paired diameters, an angle, an ellipse or a freehand region",
    "Delete": "remove the measurement under the mouse",
    "K": "mark the view as a key image for the report",
    "Esc": "give up the figure that is being drawn",
    "Shift + drop": "add scans to the open case",
}


def show_controls(parent: QWidget) -> None:
    """List what the mouse and the keys do."""
    rows = "".join(f"<tr><td><b>{keys}</b></td><td>{effect}</td></tr>" for keys, effect in _CONTROLS.items())
    QMessageBox.about(parent, "Mouse and keys", f"<table cellspacing='8' style='white-space: pre'>{rows}</table>")


def show_about(parent: QWidget) -> None:
    """Give the version and the terms of use."""
    text = (
        f"<h3>mrigui {__version__}</h3><p>Deep learning on MRI. MIT licence.</p>"
        "<p>This is research software, not a medical device.</p><p>Scans stay on this machine.</p>"
    )
    QMessageBox.about(parent, "About mrigui", text)
