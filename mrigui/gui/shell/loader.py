"""Reading scans in the background, and putting them in the workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from PySide6.QtCore import QObject, Signal

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker, reporter
from mrigui.scans.opening import Opened, Progress
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.reading.hanging import hang_study
from mrigui.workspace.reading.joining import is_other_visit, is_outline_of
from mrigui.workspace.reading.scored import hang_scored_case
from mrigui.workspace.scans import add_scans, patients_of
from mrigui.workspace.workspace import Workspace

Read = TypeVar("Read")


class _Loaded(NamedTuple):
    patients: list[OpenPatient]
    problems: list[str]


class Loader(QObject):
    """Runs everything that reads files for the workspace, so that one Cancel button stops it all."""

    activity = Signal(str)
    """What is being read, or nothing once all is done."""
    case_opened = Signal()
    scans_arrived = Signal(str, list)
    """A patient's id, and their scans that were just opened or added."""
    one_patient_each = Signal(list)
    """The paths, where several were opened and each was a case of its own."""

    def __init__(self, parent: QObject, workspace: Workspace, messages: MessageBar) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._messages = messages
        self._workers: list[Worker] = []

    def load(self, read: Callable[[Progress], Opened], into: str | None = None, paths: Sequence[Path] = ()) -> None:
        """Open scans as new patients, or add them to the one whose id is `into`. `paths` join the recent ones.

        Another visit of an open patient, or a SEG of one of their scans, joins their case in any event.
        """

        def work(progress: Progress) -> _Loaded:
            opened = read(progress)
            return _Loaded(patients_of(opened.cases, progress), opened.problems)

        def done(loaded: _Loaded) -> None:
            if paths:
                preferences.add_recent(paths[0] if len(paths) == 1 else paths[0].parent)
            for problem in reversed(loaded.problems):
                self._messages.show_error(problem)
            joined = into if into in self._workspace.patients else self._case_to_join(loaded.patients)
            if joined:
                self._add(joined, loaded.patients, lay_over=joined == into)
            else:
                self._open(loaded.patients)
            if not into and 1 < len(paths) == len(loaded.patients):
                self.one_patient_each.emit(list(paths))

        self.start(work, done)

    def start(self, work: Callable[[Progress], Read], done: Callable[[Read], object]) -> None:
        """Call `work` on a worker while its progress is shown, and then `done` with what it gave."""

        def run(control: Control, emit: Emit) -> Read:
            return work(reporter(control, emit))

        def ended() -> None:
            self._workers.remove(worker)
            self._report("Opening")

        worker = Worker(self, run, done, self._messages.show_error, self._report, ended)
        self._workers.append(worker)
        self._report("Opening")

    def cancel(self) -> None:
        for worker in self._workers:
            worker.control.cancel()

    def _report(self, text: str) -> None:
        self.activity.emit(f"{text}…" if self._workers else "")

    def _case_to_join(self, opened: list[OpenPatient]) -> str | None:
        """The id of the open case that these scans are another visit or a SEG of. The one on show comes first."""
        if len(opened) != 1:
            return None
        cases = sorted(self._workspace.patients.values(), key=lambda case: case is not self._workspace.patient)
        fitting = (case for case in cases if is_other_visit(opened[0], case) or is_outline_of(opened[0], case))
        return next((case.id for case in fitting), None)

    def _open(self, patients: list[OpenPatient]) -> None:
        self._workspace.open(patients)
        for patient in patients:
            hang_study(self._workspace, patient.id)
            self.scans_arrived.emit(patient.id, patient.scans)
        hang_scored_case(self._workspace)
        if len(patients) > 1:
            self._messages.show_notes(
                [f"These are {len(patients)} separate cases: choose one above the list of scans."]
            )
        self.case_opened.emit()
        self._show_notes([scan for patient in patients for scan in patient.scans])

    def _add(self, patient_id: str, others: list[OpenPatient], lay_over: bool) -> None:
        try:
            added = add_scans(self._workspace, patient_id, others, lay_over)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self._show_notes(added)
        self.scans_arrived.emit(patient_id, added)

    def _show_notes(self, scans: list[Item]) -> None:
        self._messages.show_notes([f"{scan.name}: {note}" for scan in scans for note in scan.volume.notes])
