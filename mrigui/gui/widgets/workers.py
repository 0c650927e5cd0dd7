"""Workers: threads that work in the background. Their events and outcomes arrive on the main thread."""

from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QThread, Signal, Slot

from mrigui.engine import own_code
from mrigui.engine.control import Cancelled, Control
from mrigui.engine.hardware.allocation import give_back_freed_memory
from mrigui.errors import UserError, log_bug, refusal_in
from mrigui.files import home
from mrigui.scans.opening import Progress

Outcome = TypeVar("Outcome")
Emit = Callable[[Any], None]
_STACK_BYTES = 16 * 2**20  # macOS gives threads too little for OpenBLAS and for importing torch


def _report_bug(error: BaseException) -> str:
    """Log an unexpected error, and return a sentence for the user."""
    log_bug(error)
    return f"mrigui hit a bug ({type(error).__name__}: {error!s:.200}). The details are in {home() / 'mrigui.log'}."


def sentence_for(error: BaseException) -> str:
    """What to tell the user of an error. One that is neither theirs to mend nor the system's is logged as a bug."""
    error = own_code.explained(error) or error
    if isinstance(error, UserError) and str(error):
        return "\n".join([str(error), *error.details])
    return refusal_in(error) or _report_bug(error)


class Worker(QThread):
    """A thread that starts on `work` at once, and deletes itself afterwards.

    The other four functions are called on the main thread. `on_event` gets each event that `work` emits.
    Unless the work was cancelled, `done` then gets its outcome, or `failed` a sentence for the user.
    `ended` comes last in any case.
    """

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
        super().__init__(parent)
        self.control = Control()
        self._work = work
        self._done = done
        self._failed = failed
        self._on_event = on_event
        self._ended = ended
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
            text = sentence_for(error)
            self._conclude = lambda: self._failed(text)
        give_back_freed_memory()

    def abandon(self) -> None:
        """Cancel the work, and call none of the functions any more, not even `ended`."""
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
    """Abandon the workers of `owner` and of its children, and wait for them.

    A thread that outlives its window takes the process down with it.
    """
    workers = owner.findChildren(Worker)
    for worker in workers:
        worker.abandon()
    for worker in workers:
        worker.wait()


def reporter(control: Control, emit: Emit) -> Progress:
    """Make the progress function that a reader of files takes.

    It emits each new text that the reader says, and stops the reader once the worker is cancelled.
    """
    last = ""

    def report(text: str) -> None:
        nonlocal last
        control.check()
        if text != last:
            last = text
            emit(text)

    return report
