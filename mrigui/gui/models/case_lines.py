"""What the queue and the watch share: a case's status in a table, and reports that are drawn for a worker."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidgetItem

from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, Status, TileDone
from mrigui.gui.clinic.documents import documents_on
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import tooltip
from mrigui.gui.widgets.workers import Emit
from mrigui.workflow.routines.queue import Answer
from mrigui.workspace.answers.asking import answered

CASE, STATUS = range(2)
_POLL_SECONDS = 0.1


def show_status(line: QTreeWidgetItem, text: str, colour: str = theme.TEXT) -> None:
    """Write a case's status into its line."""
    line.setText(STATUS, text)
    line.setToolTip(STATUS, tooltip(text))
    line.setForeground(STATUS, QColor(colour))


def show_progress(line: QTreeWidgetItem, event: object) -> None:
    """Show an event of a run, if it is one that says how far the run is."""
    match event:
        case Status(text):
            show_status(line, text)
        case TileDone(progress=progress) | FrameDone(progress=progress):
            show_status(line, f"running, {progress:.0%}")


def show_end(line: QTreeWidgetItem, status: str, warnings: Sequence[str], notes: Sequence[str]) -> None:
    """Show that a case has come to a good end, with whatever there is to say of it."""
    if remarks := [*(f"Warning: {warning}" for warning in warnings), *notes]:
        show_status(line, f"{status}. {' '.join(remarks)}", theme.WARNING)
    else:
        show_status(line, status, theme.ACCENT)


class Drawing(NamedTuple):
    """A worker's request that the main thread make a case's documents, since views are drawn there only."""

    make: Callable[[], dict[str, bytes]]
    documents: Future[dict[str, bytes]]

    def fulfil(self) -> None:
        try:
            self.documents.set_result(self.make())
        except Exception as error:
            self.documents.set_exception(error)  # the worker raises it


def documents_from_main_thread(control: Control, emit: Emit, answer: Answer) -> dict[str, bytes]:
    """On a worker: emit a `Drawing`, and wait for its documents unless the work is stopped."""
    patient, notes = answered(answer)
    drawing = Drawing(partial(documents_on, patient, [*answer.problems, *notes]), Future())
    emit(drawing)
    while not wait([drawing.documents], _POLL_SECONDS).done:
        control.check()
    return drawing.documents.result()
