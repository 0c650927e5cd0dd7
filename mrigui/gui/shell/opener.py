"""Deciding what to do with whatever the user drops or chooses: scans, a model file or a workspace."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from mrigui.engine import models
from mrigui.errors import UserError
from mrigui.gui.shell.loader import Loader
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.messages import MessageBar
from mrigui.scans.formats.names import suffix_of
from mrigui.scans.opening import Opened, open_scans
from mrigui.scans.sample import sample_case
from mrigui.workspace.storage import files as workspace_files
from mrigui.workspace.workspace import Workspace

_MOST_OPENED_AT_ONCE = 12


class Opener(QObject):
    """The File menu's commands for opening. It loads scans itself, and passes all else on."""

    model_opened = Signal(object)
    workspace_chosen = Signal(object)
    too_many_cases = Signal(list)
    """Paths that belong in the queue, and not in memory."""

    def __init__(self, window: QWidget, workspace: Workspace, loader: Loader, messages: MessageBar) -> None:
        super().__init__(window)
        self._window = window
        self._workspace = workspace
        self._loader = loader
        self._messages = messages

    def ask_for_files(self, add: bool = False) -> None:
        preferences.ask_files(self._window, "Open scans", "open", "All files (*)", partial(self.open_paths, add=add))

    def ask_for_folder(self) -> None:
        preferences.ask_folder(self._window, "Open a folder of scans", "open", lambda path: self.open_paths([path]))

    def ask_for_model(self) -> None:
        preferences.ask_files(self._window, "Open a model", "models", f"Models (*{models.SUFFIX})", self.open_paths)

    def open_paths(self, paths: Sequence[Path], add: bool = False) -> None:
        """Open scans as a new case or, with `add`, as part of the one on show."""
        self._messages.clear()
        model_files = [path for path in paths if path.suffix.lower() == models.SUFFIX]
        for path in model_files:
            self._open_model(path)
        others = [path for path in paths if path not in model_files]
        if not any(path.suffix.lower() == workspace_files.SUFFIX for path in others):
            self._open_scans(others, add)
        elif len(others) == 1:
            self.workspace_chosen.emit(others[0])
        else:
            self._messages.show_error("A workspace is opened on its own: choose just one, and no scans with it.")

    def open_sample(self) -> None:
        self._messages.clear()
        self._loader.load(lambda _: Opened([sample_case()], []))

    def _open_model(self, path: Path) -> None:
        try:
            self.model_opened.emit(models.read_model(path))
        except UserError as error:
            self._messages.show_error(str(error))

    def _open_scans(self, paths: list[Path], add: bool) -> None:
        is_cohort = len(paths) > _MOST_OPENED_AT_ONCE and all(map(_may_be_whole_case, paths))
        if is_cohort and not add:
            self.too_many_cases.emit(paths)
        elif paths:
            patient = self._workspace.patient
            self._loader.load(partial(open_scans, paths), patient.id if add and patient else None, paths)


def _may_be_whole_case(path: Path) -> bool:
    return path.is_dir() or suffix_of(path) == ".zip"
