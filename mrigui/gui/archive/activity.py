"""The line that shows what is being asked of a node, with its Cancel button."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from mrigui.engine.control import Control
from mrigui.gui.widgets.basics import ProgressBar, button, label
from mrigui.gui.widgets.layouts import row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.scans.opening import Progress

Outcome = TypeVar("Outcome")
_BAR_WIDTH = 70


class Activity(QWidget):
    """Runs a window's requests on workers. While none runs, it shows how the last one ended."""

    changed = Signal()
    """A request began or ended."""

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self._workers: list[Worker] = []
        self._outcome = ""
        self.status = label(role="muted", wrap=True)
        self.cancel_button = button("Cancel", self.cancel)
        self._bar = ProgressBar()
        self._bar.setFixedWidth(_BAR_WIDTH)
        self._bar.show_share(None)
        layout = row(self._bar, self.status, self.cancel_button)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self._refresh()

    @property
    def is_busy(self) -> bool:
        return bool(self._workers)

    def start(self, work: Callable[[Control, Progress], Outcome], done: Callable[[Outcome], object]) -> None:
        """Call `work` on a worker, and then `done` with what it gave. A failure goes to the messages."""

        def run(control: Control, emit: Emit) -> Outcome:
            return work(control, reporter(control, emit))

        def ended() -> None:
            self._workers.remove(worker)
            self._refresh()

        worker = Worker(self, run, done, self._messages.show_error, lambda text: self.status.setText(f"{text}…"), ended)
        self._workers.append(worker)
        self._refresh()

    def say(self, outcome: str) -> None:
        """Set the text that stands while nothing runs."""
        self._outcome = outcome
        self._refresh()

    def cancel(self) -> None:
        """Give up all that runs. Nothing more is heard of it."""
        for worker in self._workers:
            worker.abandon()
        self._workers = []
        self._refresh()

    def _refresh(self) -> None:
        self._bar.setVisible(self.is_busy)
        self.cancel_button.setVisible(self.is_busy)
        if not self.is_busy:
            self.status.setText(self._outcome)
        self.changed.emit()
