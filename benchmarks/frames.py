"""Driving Qt's event loop, and timing a widget's frames."""

import time

import numpy as np
from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer


class Frames(QObject):
    """Notes the time of each paint of a widget."""

    def __init__(self, widget):
        super().__init__(widget)
        self.times = []
        widget.installEventFilter(self)

    def eventFilter(self, _, event):
        if event.type() == QEvent.Type.Paint:
            self.times.append(time.perf_counter())
        return False


def gap_ms(times, percentile=99):
    return 1000 * np.percentile(np.diff(times), percentile)


def repeat(action, hertz, until):
    """Run Qt's event loop, calling `action` at a steady rate, until a condition holds."""
    loop, timer = QEventLoop(), QTimer(interval=round(1000 / hertz), timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: loop.quit() if until() else action())
    timer.start()
    loop.exec()
    timer.stop()


def after(seconds):
    end = time.perf_counter() + seconds
    return lambda: time.perf_counter() > end
