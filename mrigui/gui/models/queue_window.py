"""The queue: many cases through a routine or the chosen model, straight to files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QTimer
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QDialog, QTreeWidgetItem, QWidget

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice
from mrigui.errors import UserError
from mrigui.gui.models.case_lines import CASE, Drawing, documents_from_main_thread, show_end, show_progress, show_status
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.models.watch_bar import WatchBar
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import button, heading, label, table, tooltip
from mrigui.gui.widgets.drops import accept_drop, dropped_paths
from mrigui.gui.widgets.forms import Choice, SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, row, scrolling
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.tasks import ALL_TASKS, task_of
from mrigui.workflow.queue import CaseQueue, Format, Outcome, Queue
from mrigui.workflow.routines.library import Question, find_question, list_questions
from mrigui.workflow.routines.queue import RoutineQueue

_SETTINGS_WIDTH = 280
_ABOUT = "Drop cases here: each file, folder or zip is one."
_ABOUT_WATCHING = "Each study that arrives in the folder is listed here. Closing this window does not end the watch."
_CHOSEN_MODEL = "The main window's model"


class _News(NamedTuple):
    """An event or the outcome of one case, on its way from the worker."""

    case: int
    content: object


class QueueWindow(QDialog):
    """The list of cases and their settings. It remembers its cases, so that it can go on after the app was closed."""

    def __init__(self, parent: QWidget, models: ModelPanel) -> None:
        super().__init__(parent)
        self.setWindowTitle("Queue")
        self.setAcceptDrops(True)
        self.resize(1000, 440)
        self._models = models
        self.paths: list[Path] = []
        self.worker: Worker | None = None
        self._notes: dict[int, list[str]] = {}
        self._unfinished: set[int] = set()
        self._forms: dict[str, SettingsForm] = {}
        """By task. They are the queue's own, since those of the main window belong to the patient on show."""
        self.messages = MessageBar()
        self.table = table("Case", "Status")
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.setColumnWidth(CASE, 260)
        self._form_place = column()
        self.what = Choice([_CHOSEN_MODEL])
        self.what.setAccessibleName("What to run")
        self._questions: list[Question] = []
        self._about = label(wrap=True)
        settings = scrolling(column(heading("For every case"), self.what, self._about, self._form_place, STRETCH))
        settings.setFixedWidth(_SETTINGS_WIDTH)
        self._hint = label(role="muted", wrap=True)
        self.watch = WatchBar(self.messages)
        lists = row(self.table, self.watch.listing, settings)
        self.setLayout(column(self.messages, self._hint, lists, self._make_controls(), self.watch, margin=10))
        self.watch.switched.connect(self._show_buttons)
        self.format.currentIndexChanged.connect(self._remember_format)
        models.chosen.connect(self._show_model)
        self.what.activated.connect(self._remember_question)
        self.what.currentIndexChanged.connect(self._show_model)
        self._show_model()
        self.add([Path(line) for line in preferences.text("queue/cases").splitlines()])
        if self.watch.was_on:
            QTimer.singleShot(0, self, self._watch_again)

    def _watch_again(self) -> None:
        """Go on watching after a start of the app, where the user can see it."""
        self.show()
        self.watch.start()

    def _make_controls(self) -> QWidget:
        self.add_button = button("Add…", self._ask_for_cases)
        self.remove_button = button("Remove", self._remove)
        self.format = Choice(["NIfTI", "DICOM"])
        self.format.setMinimumContentsLength(7)
        self.format.setCurrentText(preferences.text("queue/format"))
        self.folder_button = button("", self._ask_for_folder)
        self.start_button = button("", self.start, "play", "primary")
        self.stop_button = button("Stop", self._stop)
        controls = QWidget()
        running = (self.format, self.folder_button, self.start_button, self.stop_button)
        controls.setLayout(row(self.add_button, self.remove_button, STRETCH, *running))
        return controls

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self.watch.worker:
            return
        self.watch.list_nodes()
        self._questions, mistakes = list_questions()
        self.messages.show_notes(mistakes)
        names = [question.name for question in self._questions]
        remembered = preferences.text("queue/routine")
        self.what.clear()
        self.what.addItems([_CHOSEN_MODEL, *(question.routine.title for question in self._questions)])
        self.what.setCurrentIndex(names.index(remembered) + 1 if remembered in names else 0)

    @property
    def question(self) -> Question | None:
        """The routine to run, unless it is the model."""
        place = self.what.currentIndex()
        return self._questions[place - 1] if 0 < place <= len(self._questions) else None

    def _remember_question(self) -> None:
        preferences.remember("queue/routine", self.question.name if self.question else "")

    def _remember_format(self) -> None:
        preferences.remember("queue/format", self.format.currentText())
        self._show_buttons()

    @property
    def _format(self) -> Format:
        return Format(self.format.currentText().lower())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_drop(event)
        self.add(dropped_paths(event.mimeData()))

    def add(self, paths: Sequence[Path]) -> None:
        for path in map(Path.absolute, paths):
            if path not in self.paths:
                self.paths.append(path)
                line = QTreeWidgetItem(self.table, [path.name, "waiting"])
                line.setToolTip(CASE, tooltip(str(path)))
        self._remember()

    def use_folder(self, folder: Path) -> None:
        preferences.remember("queue/folder", str(folder))
        self._show_buttons()

    def _ask_for_cases(self) -> None:
        preferences.ask_files(self, "Add cases", "open", "All files (*)", self.add)

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose a folder for the results", "save", self.use_folder)

    def _remove(self) -> None:
        """Remove the selected cases, or else all."""
        selected = [self.table.indexOfTopLevelItem(line) for line in self.table.selectedItems()]
        for index in sorted(selected or range(len(self.paths)), reverse=True):
            self.table.takeTopLevelItem(index)
            del self.paths[index]
        self._remember()

    def _remember(self) -> None:
        preferences.remember("queue/cases", "\n".join(map(str, self.paths)))
        self._show_buttons()

    @property
    def form(self) -> SettingsForm | None:
        """The settings for the chosen model, if this version has its task."""
        model = self._models.model
        return self._forms.get(model.metadata.task) if model else None

    def _show_model(self) -> None:
        model = self._models.model
        task = ALL_TASKS.get(model.metadata.task) if model else None
        if task and task.name not in self._forms:
            self._forms[task.name] = SettingsForm(task.inference_settings)
            self._form_place.addWidget(self._forms[task.name])
        for form in self._forms.values():
            form.setVisible(form is self.form and not self.question)
        self._about.setText(self.question.routine.about if self.question else "")
        self._about.setVisible(bool(self.question))
        self._show_buttons()

    def _show_buttons(self) -> None:
        folder = preferences.text("queue/folder")
        model = self._models.model
        self.folder_button.setText(f"Save in {Path(folder).name.replace('&', '&&')}" if folder else "Choose a folder…")
        self.folder_button.setToolTip(tooltip(folder))
        if not self.worker:
            name = self.question.name if self.question else model.name if model else ""
            self.start_button.setText(f"Run {name}")
        is_watching = self.watch.worker is not None
        is_busy = is_watching or self.worker is not None
        self.start_button.setEnabled(bool(folder and model and self.paths and not is_busy))
        self.stop_button.setEnabled(self.worker is not None)
        for control in (self.remove_button, self.folder_button, self.format, self.what):
            control.setEnabled(not is_busy)
        self.add_button.setEnabled(not is_watching)
        self.table.setVisible(not is_watching)
        self.watch.listing.setVisible(is_watching)
        self._hint.setText(_ABOUT_WATCHING if is_watching else _ABOUT)
        self.watch.setEnabled(self.worker is None)
        self.watch.use(self.question.name if self.question else "", folder, self._format)

    def start(self) -> None:
        self.messages.clear()
        paths = list(self.paths)
        try:
            queue = self._queue_of(paths, Path(preferences.text("queue/folder")))
        except UserError as error:
            self.messages.show_error(str(error))
            return

        def work(control: Control, emit: Emit) -> Path | None:
            queue.control = control
            queue.listener = lambda *news: emit(_News(*news))
            if isinstance(queue, RoutineQueue):
                queue.reporter = partial(documents_from_main_thread, control, emit)
            for outcome in queue.run():
                emit(_News(outcome.index, outcome))
            return queue.table

        self._notes = {}
        self._unfinished = set(range(len(paths)))
        self._show_unfinished()
        self.worker = Worker(self, work, self._tell_of_table, self.messages.show_error, self._take, self._end)
        self._show_buttons()

    def _queue_of(self, paths: Sequence[Path], out: Path) -> CaseQueue:
        if self.question:
            question = find_question(self.question.name)  # its file may have been changed
            return RoutineQueue(question, paths, out, format=self._format)
        model = self._models.model
        assert model is not None
        settings = task_of(model).inference_settings.parse(self.form.values() if self.form else {})
        return Queue(model, settings, paths, out, self._format)

    def _tell_of_table(self, path: Path | None) -> None:
        if path:
            # Each case has taken its own notes, so any that are left are about the table.
            late_notes = [note for notes in self._notes.values() for note in notes]
            self.messages.show_notes([f"The table of all the cases is {path}.", *late_notes])

    def _stop(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _end(self) -> None:
        self.worker = None
        self._show_unfinished()
        self._show_buttons()

    def _take(self, news: _News | Drawing) -> None:
        if isinstance(news, Drawing):
            news.fulfil()
            return
        match news.content:
            case Doubt():
                pass  # it comes again with the outcome, also for a case that was done before
            case Notice(text):
                self._notes.setdefault(news.case, []).append(text)
            case Outcome() as outcome:
                self._unfinished.discard(news.case)
                self._show_outcome(outcome)
            case event:
                show_progress(self._line(news.case), event)

    def _show_outcome(self, outcome: Outcome) -> None:
        line = self._line(outcome.index)
        notes = self._notes.pop(outcome.index, [])
        if outcome.problems:
            show_status(line, " ".join(["failed:", *outcome.problems]), theme.ERROR)
        else:
            show_end(line, "done before" if outcome.done_before else "done", outcome.warnings, notes)

    def _show_unfinished(self) -> None:
        for index in self._unfinished:
            show_status(self._line(index), "waiting")

    def _line(self, index: int) -> QTreeWidgetItem:
        line = self.table.topLevelItem(index)
        assert line is not None  # no case can be removed while the queue runs
        return line
