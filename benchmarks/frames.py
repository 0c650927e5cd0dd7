"""Driving Qt's event loop, and timing its frames."""

import time

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer


def gap_ms(times):
    return 1000 * np.percentile(np.diff(times), 99)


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
