"""The queue: many cases through the chosen model, straight to files."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QColor, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QAbstractItemView, QDialog, QTreeWidgetItem, QWidget

from mrigui.engine.control import Control
from mrigui.engine.events import FrameDone, Notice, PredictionEvent, Status, TileDone
from mrigui.errors import UserError
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import button, label, table, tooltip
from mrigui.gui.widgets.drops import accept_drop, dropped_paths
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.workflow.queue import Format, Outcome, Queue

_CASE, _STATUS = 0, 1


class QueueWindow(QDialog):
    """It remembers its cases, so that it can go on after the app was closed."""

    def __init__(self, parent: QWidget, models: ModelPanel) -> None:
        super().__init__(parent)
        self.setWindowTitle("Queue")
        self.setAcceptDrops(True)
        self.resize(860, 440)
        self._models, self.paths = models, list[Path]()
        self._notes: dict[int, list[str]] = {}
        self.worker: Worker | None = None
        self.messages, self.table, self.format = MessageBar(), table("Case", "Status"), Choice(["NIfTI", "DICOM"])
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.setColumnWidth(_CASE, 260)
        self.format.setMinimumContentsLength(7)
        self.format.setCurrentText(preferences.text("queue/format"))
        self.folder_button = button(
            "", lambda: preferences.ask_folder(self, "Choose a folder for the results", "save", self.use_folder)
        )
        self.add_button = button(
            "Add…", lambda: preferences.ask_files(self, "Add cases", "open", "All files (*)", self.add)
        )
        self.remove_button = button("Remove", self._remove)
        self.start_button, self.stop_button = button("", self.start, "play", "primary"), button("Stop", self._stop)
        about = label(
            "Drop cases here: each file, folder or zip is one. The model and settings are the main window's.",
            "muted",
            True,
        )
        controls = row(
            self.add_button,
            self.remove_button,
            STRETCH,
            self.format,
            self.folder_button,
            self.start_button,
            self.stop_button,
        )
        self.setLayout(column(self.messages, about, self.table, controls, margin=10))
        models.list.currentItemChanged.connect(self._show_buttons)
        self.add([Path(line) for line in preferences.text("queue/cases").splitlines()])

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_drop(event)
        self.add(dropped_paths(event.mimeData()))

    def add(self, paths: Sequence[Path]) -> None:
        for path in (path.absolute() for path in paths):
            if path not in self.paths:
                self.paths.append(path)
                QTreeWidgetItem(self.table, [path.name, "waiting"]).setToolTip(_CASE, tooltip(str(path)))
        self._remember()

    def _remove(self) -> None:
        """The selected cases, or else all."""
        chosen = [self.table.indexOfTopLevelItem(item) for item in self.table.selectedItems()]
        for index in sorted(chosen or range(len(self.paths)), reverse=True):
            self.table.takeTopLevelItem(index)
            del self.paths[index]
        self._remember()

    def _remember(self) -> None:
        preferences.remember("queue/cases", "\n".join(map(str, self.paths)))
        self._show_buttons()

    def use_folder(self, folder: Path) -> None:
        preferences.remember("queue/folder", str(folder))
        self._show_buttons()

    def _show_buttons(self) -> None:
        folder, model = preferences.text("queue/folder"), self._models.model
        self.folder_button.setText(f"Save in {Path(folder).name.replace('&', '&&')}" if folder else "Choose a folder…")
        self.folder_button.setToolTip(tooltip(folder))
        if not self.worker:
            self.start_button.setText(f"Run {model.name if model else ''}")
        self.start_button.setEnabled(bool(folder and model and self.paths and not self.worker))
        self.stop_button.setEnabled(self.worker is not None)
        for each in (self.remove_button, self.folder_button, self.format):
            each.setEnabled(not self.worker)

    def start(self) -> None:
        self.messages.clear()
        if not (model := self._models.model):
            return
        try:
            settings = self._models.typed_settings(model)
        except UserError as error:
            self.messages.show_error(str(error))
            return
        preferences.remember("queue/format", self.format.currentText())
        job = (
            model,
            settings,
            list(self.paths),
            Path(preferences.text("queue/folder")),
            Format(self.format.currentText().lower()),
        )
        self._notes, waiting = {}, set(range(len(self.paths)))

        def work(control: Control, emit: Emit) -> None:
            for outcome in Queue(*job, control, lambda index, event: emit((index, event))).run():
                emit((outcome.index, outcome))

        def take(news: tuple[int, PredictionEvent | Outcome]) -> None:
            waiting.difference_update([news[0]] * isinstance(news[1], Outcome))
            self._take(*news)

        def ended() -> None:
            self.worker = None
            for index in waiting:
                self._show_status(index, "waiting")
            self._show_buttons()

        for index in waiting:
            self._show_status(index, "waiting")
        self.worker = Worker(self, work, lambda _: None, self.messages.show_error, take, ended)
        self._show_buttons()

    def _stop(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _take(self, index: int, news: PredictionEvent | Outcome) -> None:
        match news:
            case Notice():
                self._notes.setdefault(index, []).append(news.text)
            case Status():
                self._show_status(index, news.text)
            case TileDone() | FrameDone():
                self._show_status(index, f"running, {news.progress:.0%}")
            case Outcome(problems=[_, *_]):
                self._show_status(index, " ".join(["failed:", *news.problems]), theme.ERROR)
            case Outcome():
                notes = self._notes.get(index, [])
                self._show_status(
                    index,
                    ". ".join(["done before" if news.done_before else "done", *notes]),
                    theme.WARNING if notes else theme.ACCENT,
                )

    def _show_status(self, index: int, text: str, colour: str = theme.TEXT) -> None:
        if item := self.table.topLevelItem(index):
            item.setText(_STATUS, text)
            item.setToolTip(_STATUS, tooltip(text))
            item.setForeground(_STATUS, QColor(colour))
