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
_TOOLTIP_LINES = 50


def choose(parent: QWidget, question: str, detail: str, answers: Sequence[str], cancel: str = "Cancel") -> str | None:
    """Ask a question, and return the answer that was pressed. Enter and Esc both cancel, which gives None."""
    box = QMessageBox(QMessageBox.Icon.NoIcon, "mrigui", f"{question}\n\n{detail}", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = {answer: box.addButton(answer, QMessageBox.ButtonRole.AcceptRole) for answer in answers}
    box.setDefaultButton(box.addButton(cancel, QMessageBox.ButtonRole.RejectRole))
    box.exec()
    box.deleteLater()
    return next((answer for answer, button in buttons.items() if button is box.clickedButton()), None)


def confirm(parent: QWidget, question: str, detail: str, yes: str) -> bool:
    """Ask whether to go ahead."""
    return choose(parent, question, detail, [yes]) == yes


class MessageBar(QFrame):
    """Errors and notes, in place, until they are dismissed or out of date."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("messages")
        self.lines: list[str] = []
        self._icon = QLabel()
        self._text = label(wrap=True)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        close = QToolButton()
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
        """Clear the bar before another try, unless it has only notes, which still hold."""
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
        shown = self.lines[:_MESSAGE_LINES]
        more = len(self.lines) - len(shown)
        if more:
            shown.append(f"and {more} more (hover to read)")
        self._text.setText("\n".join(shown))
        self._text.setToolTip(tooltip("\n".join(self.lines[:_TOOLTIP_LINES])) if more else "")
        colour = theme.ERROR if self.property("level") == "error" else theme.WARNING
        self._icon.setPixmap(theme.icon("alert-circle-outline", colour).pixmap(18))
        self.style().polish(self)
        self.show()
