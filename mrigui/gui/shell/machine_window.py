"""Help > About this machine."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from mrigui.gui.widgets.basics import button
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.workers import Worker


class MachineWindow(QDialog):
    """Shows what `mrigui doctor` prints, as text that can be copied."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("About this machine")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 380)
        self.text = QPlainTextEdit("Checking this machine…", readOnly=True)
        self.copy_button = button("Copy", lambda: QGuiApplication.clipboard().setText(self.text.toPlainText()))
        self.setLayout(column(self.text, row(STRETCH, self.copy_button, button("Close", self.close)), margin=12))
        # The worker belongs to the main window, which outlasts this one.
        worker = Worker(parent, _examined, self.text.setPlainText, self.text.setPlainText)
        self.destroyed.connect(worker.abandon)


def _examined(*_: object) -> str:
    from mrigui.workflow.doctor import examine

    return "\n".join(examine().lines())
