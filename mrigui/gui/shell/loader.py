"""Reading scans in the background, and putting them in the scene."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.gui.viewer.scene import Scene, Study
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.scans.opening import Opened, Progress


class Loader(QObject):
    activity = Signal(str)
    """Empty once nothing is being read."""
    case_opened = Signal()
    one_patient_each = Signal(list)
    """The paths, where several were opened and each was a case of its own."""

    def __init__(self, parent: QObject, scene: Scene, messages: MessageBar) -> None:
        super().__init__(parent)
        self._scene, self._messages = scene, messages
        self._workers: list[Worker] = []

    def load(self, read: Callable[[Progress], Opened], into: Study | None = None, paths: Sequence[Path] = ()) -> None:
        def work(control: Control, emit: Emit) -> tuple[list[Study], list[str]]:
            opened = read(reporter(control, emit))
            return [Study.of(case) for case in opened.cases], opened.problems

        def done(loaded: tuple[list[Study], list[str]]) -> None:
            if paths:
                preferences.add_recent(paths[0] if len(paths) == 1 else paths[0].parent)
            self._show(*loaded, into if into in self._scene.studies else None)
            if not into and 1 < len(paths) == len(loaded[0]):
                self.one_patient_each.emit(list(paths))

        def ended() -> None:
            self._workers.remove(job)
            self._report("Opening")

        job = Worker(self, work, done, self._messages.show_error, self._report, ended)
        self._workers.append(job)
        self._report("Opening")

    def cancel(self) -> None:
        for job in self._workers:
            job.control.cancel()

    def _report(self, text: str) -> None:
        self.activity.emit(f"{text}…" if self._workers else "")

    def _show(self, studies: list[Study], problems: list[str], into: Study | None) -> None:
        layers = [layer for study in studies for layer in study.layers]
        for problem in reversed(problems):
            self._messages.show_error(problem)
        if into:
            try:
                self._scene.add_scans(into, layers)
            except UserError as error:
                self._messages.show_error(str(error))
                return
        else:
            self._scene.studies += studies
            self._scene.show_study(studies[0])
            if len(studies) > 1:
                self._messages.show_notes(
                    [f"These are {len(studies)} separate cases: choose one above the list of scans."]
                )
            self.case_opened.emit()
        self._messages.show_notes([f"{layer.volume.name}: {note}" for layer in layers for note in layer.volume.notes])
