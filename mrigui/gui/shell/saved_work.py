"""Saving and opening workspaces, and asking before any work is lost."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from mrigui.files import file_safe
from mrigui.gui.scene import Scene
from mrigui.gui.shell.loader import Loader
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.messages import MessageBar, choose
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.opening import Progress
from mrigui.workspace.edits import Edit
from mrigui.workspace.sources import PlacesUnder, SourceReader
from mrigui.workspace.storage.files import SUFFIX, Restored, open_workspace, save_workspace
from mrigui.workspace.storage.finding import Found, find_scans
from mrigui.workspace.storage.snapshot import Snapshot
from mrigui.workspace.workspace import Work

_SAVE = "Save workspace"
_DISCARD = "Discard"
_MOST_NAMES_LISTED = 6
_FOLDER_PURPOSE = "workspaces"

Then = Callable[[], object]
"""What to go on with once the workspace is saved."""


def _nothing() -> None:
    pass


class SavedWork(QObject):
    """The File menu's commands for workspaces."""

    activity = Signal(str)
    saved = Signal(str)
    """A sentence on what was written."""
    file_changed = Signal()

    def __init__(self, window: QWidget, scene: Scene, loader: Loader, messages: MessageBar) -> None:
        super().__init__(window)
        self._window = window
        self._workspace = scene.workspace
        self._loader = loader
        self._messages = messages
        self._is_saving = False
        self._last_file: Path | None = None
        self._patients_in_file: set[str] = set()

    @property
    def path(self) -> Path | None:
        """The file that Save writes to without asking. There is one only while just its own patients are open.

        Otherwise saving would drop a closed patient's work from it, or put a new patient into another's file.
        """
        return self._last_file if self._patients_in_file == set(self._workspace.patients) else None

    # Saving

    def save(self, then: Then = _nothing) -> None:
        if self.path:
            self.save_to(self.path, then)
        else:
            self.ask_to_save(then)

    def ask_to_save(self, then: Then = _nothing) -> None:
        if patient := self._workspace.patient:
            name = self.path.stem if self.path else file_safe(patient.name)
            save = partial(self.save_to, then=then)
            count = len(self._workspace.patients)
            title = "Save the workspace" if count == 1 else f"Save all {count} open cases in one workspace"
            preferences.ask_to_save(self._window, title, _FOLDER_PURPOSE, name, SUFFIX, save)

    def save_to(self, chosen: Path, then: Then = _nothing) -> None:
        """Write every open patient to a file, and call `then` if that works."""
        if self._is_saving:
            self._messages.show_notes(["The workspace is still being saved: try again in a moment."])
            return
        if not self._workspace.patient:
            return
        # Under any other ending it could not be opened again.
        path = chosen if chosen.suffix.lower() == SUFFIX else chosen.with_name(chosen.name + SUFFIX)
        if path != chosen and path.exists():
            self._messages.show_error(f"{path} exists already: to replace it, choose that very name.")
            return
        snapshot = Snapshot.of(self._workspace)

        def done(_: None) -> None:
            self._end_saving()
            self._use_file(path, snapshot)
            self.saved.emit(f"Saved {path}")
            then()

        def failed(error: str) -> None:
            self._end_saving()
            self._messages.show_error(error)

        self._is_saving = True
        self._messages.clear_errors()
        self.activity.emit("Saving the workspace…")
        Worker(self, lambda *_: save_workspace(snapshot, path), done, failed)

    def _end_saving(self) -> None:
        self._is_saving = False
        self.activity.emit("")

    def _use_file(self, path: Path, content: Snapshot) -> None:
        preferences.add_recent(path)
        self._last_file = path
        self._patients_in_file = {patient.id for patient in content.patients}
        self._workspace.mark_saved(content.work, path)
        self.file_changed.emit()

    # Asking

    def may_close(self, question: str, try_again: Then, patient_id: str | None = None) -> bool:
        """Whether a patient, or all, may be closed now, because they have no unsaved work or the user discards it.

        If the user saves instead, that takes a moment: the answer is no, and `try_again` is called afterwards.
        """

        def ask(detail: str) -> bool:
            answer = choose(self._window, question, detail, [_SAVE, _DISCARD])
            if answer == _SAVE:
                self.save(try_again)
            return answer == _DISCARD

        return agrees_to_lose(partial(self._workspace.unsaved_work, patient_id), ask)

    # Opening

    def ask_to_open(self) -> None:
        filters = f"Workspaces (*{SUFFIX})"
        preferences.ask_files(
            self._window, "Open a workspace", _FOLDER_PURPOSE, filters, lambda paths: self.open(paths[0])
        )

    def open(self, path: Path) -> None:
        """Open a workspace in place of all that is open. Nothing is closed unless it can be read."""
        self._messages.clear()
        question = "Save your work before opening another workspace?"
        if self.may_close(question, partial(self.open, path)):
            discarded = {work.revision for work in self._workspace.unsaved_work()}
            self._loader.start(partial(open_workspace, path), partial(self._replace_with, path, discarded))

    def _replace_with(self, path: Path, discarded: set[str], restored: Restored) -> None:
        # Work that was done while the file was being read has not been asked about, so its patient stays open.
        for patient_id in list(self._workspace.patients):
            if {work.revision for work in self._workspace.unsaved_work(patient_id)} <= discarded:
                self._workspace.close([patient_id])
        restored.snapshot.open_in(self._workspace)
        self._use_file(path, restored.snapshot)
        self._messages.show_notes(restored.notes)

    # Finding moved scans

    def ask_where_scans_are(self) -> None:
        preferences.ask_folder(self._window, "Choose a folder that holds the moved scans", "open", self.find_scans_in)

    def find_scans_in(self, folder: Path) -> None:
        """Look for every missing scan in a folder, by the content of its files."""
        patients = list(self._workspace.patients.values())

        def search(progress: Progress) -> dict[str, Found]:
            places = PlacesUnder(folder)
            reader = SourceReader(progress)
            return {patient.id: find_scans(patient, places, reader) for patient in patients}

        self._messages.clear()
        self._loader.start(search, partial(self._take_found, folder))

    def _take_found(self, folder: Path, findings: dict[str, Found]) -> None:
        for patient_id, found in findings.items():
            if patient := self._workspace.patients.get(patient_id):
                self._workspace.edit_without_undo(Edit("", patient_id, found.items_for(patient)))
                self._messages.show_notes(found.notes)
        missing = [item.name for item in self._workspace.items if item.missing]
        if missing:
            self._messages.show_error(f"{folder} holds no unchanged copy of {', '.join(missing)}.")
        else:
            self.saved.emit("All scans were found. Save the workspace to remember where they are.")


def agrees_to_lose(unsaved: Callable[[], Sequence[Work]], ask: Callable[[str], bool]) -> bool:
    """Whether the user gives up all this work. `ask` gets a text that names it.

    A model may finish while the question is open, so it is asked again until it has named everything.
    """
    agreed: set[str] = set()
    while True:
        items = unsaved()
        revisions = {item.revision for item in items}
        if revisions <= agreed:
            return True
        if not ask(_unsaved_text(items)):
            return False
        agreed |= revisions


def _unsaved_text(unsaved: Sequence[Work]) -> str:
    """Name the work that would be lost."""
    names = [item.name for item in unsaved[:_MOST_NAMES_LISTED]]
    if len(unsaved) > len(names):
        names.append(f"and {len(unsaved) - len(names)} more")
    return "\n".join(["This is not saved yet:", *names])
