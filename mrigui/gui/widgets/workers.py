"""Background jobs. Their events and outcomes arrive on the main thread."""

import logging
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QThread, Signal, Slot

from mrigui.engine.control import Cancelled, Control
from mrigui.errors import UserError
from mrigui.files import home
from mrigui.scans.opening import Progress

Outcome = TypeVar("Outcome")
Emit = Callable[[Any], None]
_STACK_BYTES = 16 * 2**20  # macOS gives threads too little for OpenBLAS and for importing torch


def report_bug(error: BaseException) -> str:
    """Log where it happened, and return a sentence for the user. The message stays out: it may quote a header."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("mrigui").error("%s\n%s", type(error).__name__, frames)
    return f"mrigui hit a bug ({type(error).__name__}: {error!s:.200}). The details are in {home() / 'mrigui.log'}."


class Worker(QThread):
    _posted = Signal(object)

    def __init__(
        self,
        parent: QObject,
        work: Callable[[Control, Emit], Outcome],
        done: Callable[[Outcome], object],
        failed: Callable[[str], object],
        on_event: Callable[[Any], object] = lambda _: None,
        ended: Callable[[], object] = lambda: None,
    ) -> None:
        """`done` or `failed` is called unless the job was cancelled, and then `ended` in any case."""
        super().__init__(parent)
        self.control = Control()
        self._work, self._done, self._failed, self._on_event, self._ended = work, done, failed, on_event, ended
        self._conclude: Callable[[], object] = lambda: None
        self._wanted = True
        self.setStackSize(_STACK_BYTES)
        self._posted.connect(self._deliver)
        self.finished.connect(self._finish)
        self.start()

    def run(self) -> None:
        try:
            outcome = self._work(self.control, self._posted.emit)
            self._conclude = lambda: self._done(outcome)
        except Cancelled:
            pass
        except Exception as error:
            known = {UserError: str(error), MemoryError: "There is not enough free memory for this."}
            text = next((text for kind, text in known.items() if isinstance(error, kind)), None) or report_bug(error)
            self._conclude = lambda: self._failed(text)

    def abandon(self) -> None:
        """Cancel, and hear no more of it."""
        self._wanted = False
        self.control.cancel()

    @Slot(object)
    def _deliver(self, event: object) -> None:
        if self._wanted:
            self._on_event(event)

    @Slot()
    def _finish(self) -> None:
        self.wait()
        self.deleteLater()
        try:
            if self._wanted:
                self._conclude()
        finally:
            if self._wanted:
                self._ended()
            # They hold whole volumes, which should not wait for the cyclic collector.
            del self._work, self._done, self._failed, self._on_event, self._ended, self._conclude


def end_workers(owner: QObject) -> None:
    """A thread that outlives its window takes the process down with it."""
    jobs = owner.findChildren(Worker)
    for job in jobs:
        job.abandon()
    for job in jobs:
        job.wait()


def reporter(control: Control, emit: Emit) -> Progress:
    """For a reader: passes on each new thing that it says, and gives it the chance to be cancelled."""
    last = ""

    def report(text: str) -> None:
        nonlocal last
        control.check()
        if text != last:
            emit(last := text)

    return report
