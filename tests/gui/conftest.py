import gc

import pytest
from PySide6.QtCore import QEvent, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from mrigui.gui.app import create_application
from mrigui.gui.shell.main_window import MainWindow
from mrigui.gui.widgets.workers import Worker
from tests.workspace.helpers import named

PATIENCE = 60_000


@pytest.fixture(scope="session")
def qapp():
    yield create_application()
    gc.enable()


class User:
    """Does to the real widgets what a person would."""

    def __init__(self, qtbot):
        self.qtbot = qtbot

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def wait_for_workers(self, window):
        self.wait(lambda: not window.findChildren(Worker))

    def click(self, button):
        assert button.isEnabled()
        assert button.isVisible()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def type(self, line, text):
        line.clear()
        self.qtbot.keyClicks(line, text)
        self.qtbot.keyClick(line, Qt.Key.Key_Return)

    def type_without_enter(self, line, text):
        line.window().activateWindow()
        line.setFocus()
        self.wait(line.hasFocus)
        self.qtbot.keyClicks(line, text)

    def drop(self, window, *paths, shift=False):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        keys = Qt.KeyboardModifier.ShiftModifier if shift else Qt.KeyboardModifier.NoModifier
        how = (Qt.DropAction.CopyAction | Qt.DropAction.MoveAction, data, Qt.MouseButton.LeftButton, keys)
        at = QPointF(window.width() / 3, window.height() / 3)
        for event in (QDragEnterEvent(at, *how), QDropEvent(at, *how)):
            QApplication.sendEvent(window.windowHandle(), event)
            assert (event.isAccepted(), event.dropAction()) == (True, Qt.DropAction.CopyAction)
        self.wait_for_workers(window)

    def choose_file(self, window, path):
        dialog = next(dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible())
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.wait_for_workers(window)

    def save_report(self, window, path):
        """Save the report that is being previewed."""
        self.click(window.side.report.save_button)
        self.choose_file(window, path)

    def run(self, window, model=None):
        """Press Run, and return the item that is selected once the model has finished."""
        if model:
            window.models.reload(model)
        self.click(window.models.run_button)
        self.wait(lambda: not window.models.worker)
        return window.scene.patient.selected

    def select(self, window, name):
        tree = window.scans.tree
        line = tree.line_of(named(window.scene.patient, name))
        self.qtbot.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, pos=tree.visualItemRect(line).center())

    def trigger(self, window, text):
        """Choose the menu entry that starts with this text."""
        action = next(each for each in window.findChildren(QAction) if each.text().replace("&", "").startswith(text))
        assert action.isEnabled()
        action.trigger()

    def will_answer(self, text, meanwhile=lambda: None):
        """Press this button of the next question that is asked, once `meanwhile` has happened behind it."""

        def press():
            meanwhile()
            next(button for button in QApplication.activeModalWidget().buttons() if button.text() == text).click()

        QTimer.singleShot(0, press)


@pytest.fixture
def user(qtbot):
    return User(qtbot)


@pytest.fixture
def new_window(qtbot):
    windows = []

    def make(on_models=True):
        windows.append(window := MainWindow())
        if on_models:
            window.side.show_models()
        window.resize(1280, 720)
        window.show()
        qtbot.waitExposed(window)
        return window

    yield make
    for window in windows:
        window.workspace.close(window.workspace.patients)
        window.quit_now()
        assert not window.isVisible()
        assert not any(job.isRunning() for job in window.findChildren(Worker)), "a thread outlived its window"
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()


@pytest.fixture
def window(new_window):
    return new_window()
