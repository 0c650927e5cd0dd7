"""Driving Qt's event loop, and timing its frames."""

import time

import numpy as np
from PySide6.QtCore import QEventLoop, Qt, QTimer


def gap_ms(times):
    """The 99th percentile of the gaps between frames, in milliseconds."""
    return 1000 * np.percentile(np.diff(times), 99)


def repeat(action, hertz, until):
    """Run Qt's event loop, calling `action` at a steady rate, until a condition holds."""
    loop = QEventLoop()

    def tick():
        if until():
            loop.quit()
        else:
            action()

    timer = QTimer(interval=round(1000 / hertz), timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()


def after(seconds):
    """A condition that holds once so much time has passed."""
    end = time.perf_counter() + seconds
    return lambda: time.perf_counter() > end
