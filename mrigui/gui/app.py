"""Starting the window."""

import logging
import signal
import sys
from collections.abc import Sequence
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType

from pyqtgraph.util.garbage_collector import GarbageCollector
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from mrigui.files import home, write_errors
from mrigui.gui.shell.main_window import MainWindow
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.workers import sentence_for
from mrigui.workflow.stop_signals import stop_signals

_ENGINE_DELAY_MILLISECONDS = 300
"""The window gets this long to show itself before torch is imported."""


def create_application() -> QApplication:
    """Make Qt's application, with the theme."""
    application = QApplication.instance() or QApplication(["mrigui"])
    assert isinstance(application, QApplication)
    application.setApplicationName("mrigui")
    theme.apply(application)
    # Python's cyclic collector runs on whichever thread is busy, and a widget destroyed off the main one crashes.
    # Its timer also lets Python's signal handlers run while Qt is idle.
    application.setProperty("collector", GarbageCollector(interval=1.0))
    return application


def run(paths: Sequence[Path], sample: bool) -> int:
    """Show the main window with these paths or the sample open, and return the exit status once it has closed."""
    with write_errors(home()):
        home().mkdir(parents=True, exist_ok=True)
    logging.basicConfig(
        handlers=[RotatingFileHandler(home() / "mrigui.log", maxBytes=1_000_000, backupCount=1, delay=True)],
        format="%(asctime)s %(levelname)s %(message)s",
    )
    application = create_application()
    window = MainWindow()

    def on_error(_kind: type[BaseException], error: BaseException, _traceback: TracebackType | None) -> None:
        window.messages.show_error(sentence_for(error))

    sys.excepthook = on_error
    for number in stop_signals():
        signal.signal(number, lambda *_: QTimer.singleShot(0, window.quit_now))
    window.show()
    if sample:
        window.opener.open_sample()
    if paths:
        window.opener.open_paths(paths)
    QTimer.singleShot(0, window.autosaver.offer_recovery)
    QTimer.singleShot(_ENGINE_DELAY_MILLISECONDS, window.load_engine)
    return application.exec()
