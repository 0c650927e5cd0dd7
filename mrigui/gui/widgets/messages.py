"""Telling the user of errors and notes, and asking before a loss."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QLabel,
    QMessageBox,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import (
    label,
    tooltip,
)
from mrigui.gui.widgets.layouts import row

_MESSAGE_LINES = 4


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
