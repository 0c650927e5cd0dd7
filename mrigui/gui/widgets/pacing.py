"""Doing something no more often than the eye needs, which leaves the CPU to a model."""

import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_SECONDS = 0.15


class Paced(QObject):
    """A call acts at once, unless the last did just now: then a later one stands in for it, or a timer does.

    Acting within a call lets what changes share a repaint with whatever caused it.
    """

    def __init__(self, parent: QObject, action: Callable[[], object]) -> None:
        super().__init__(parent)
        self._action, self._acted_at = action, -_SECONDS
        self._timer = QTimer(self, singleShot=True, interval=round(1250 * _SECONDS))
        self._timer.timeout.connect(self._act)

    def ask(self) -> None:
        if time.monotonic() - self._acted_at >= _SECONDS:
            self._act()
        elif not self._timer.isActive():
            self._timer.start()

    def _act(self) -> None:
        self._timer.stop()
        self._acted_at = time.monotonic()
        self._action()
