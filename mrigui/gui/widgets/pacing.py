"""Doing something no more often than the eye needs, which leaves the CPU to a model."""

import time
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_PAUSE_SECONDS = 0.15
# A little longer than the pause, so that a steady stream of calls acts before the timer does.
_TIMER_MILLISECONDS = round(1250 * _PAUSE_SECONDS)


class Paced(QObject):
    """An action that may be asked for at any rate, and is done only a few times a second.

    It is done within the call that asks where possible, so that what changes shares a repaint with its cause.
    """

    def __init__(self, parent: QObject, action: Callable[[], object]) -> None:
        super().__init__(parent)
        self._action = action
        self._acted_at = -_PAUSE_SECONDS
        self._timer = QTimer(self, singleShot=True, interval=_TIMER_MILLISECONDS)
        self._timer.timeout.connect(self._act)

    def ask(self) -> None:
        """Act now, unless it acted a moment ago. Then a later call stands in for this one, or else a timer does."""
        if time.monotonic() - self._acted_at >= _PAUSE_SECONDS:
            self._act()
        elif not self._timer.isActive():
            self._timer.start()

    def _act(self) -> None:
        self._timer.stop()
        self._acted_at = time.monotonic()
        self._action()
