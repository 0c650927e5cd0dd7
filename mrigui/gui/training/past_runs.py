"""The list of runs: choose one to see it, several to overlay them."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QAbstractItemView, QLineEdit, QListWidget, QListWidgetItem, QWidget

from mrigui.engine.models import read_model
from mrigui.engine.training.config import Config
from mrigui.engine.training.runs import Run, known_runs, remember
from mrigui.errors import UserError
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label, tooltip
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.tasks import find_task


class PastRuns(QWidget):
    chosen = Signal()
    resume_asked = Signal()

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self.runs: list[Run] = []
        self.list = QListWidget()
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.itemSelectionChanged.connect(self.chosen)
        self.steps, self.minutes = QLineEdit(placeholderText="steps"), QLineEdit(placeholderText="minutes")
        for box in (self.steps, self.minutes):
            box.setToolTip("A new total, to train a run for longer. Empty keeps its budget.")
        self.resume_button = button("Resume", self.resume_asked.emit, "play")
        add = button("Add a run folder…", lambda: preferences.ask_folder(self, "Choose a run", "runs", self.add))
        hint = label("Ctrl-click several runs to overlay them.", "muted", wrap=True)
        budget = row(label("New total", "muted"), self.steps, self.minutes)
        self.setLayout(column(self.list, hint, budget, row(self.resume_button, add), margin=8))
        self.refresh()

    @property
    def selection(self) -> list[Run]:
        return [self.runs[self.list.row(item)] for item in self.list.selectedItems()]

    def new_budget(self) -> Config:
        typed = {"steps": self.steps.text().strip(), "minutes": self.minutes.text().strip()}
        return Config({name: text for name, text in typed.items() if text})

    def add(self, folder: Path) -> None:
        try:
            if not Run(folder).config.is_file():
                raise UserError(f"{folder} is not a run: it has no config.toml.")
            remember(Run(folder))
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self.refresh(Run(folder))
        self.chosen.emit()

    def refresh(self, select: Run | None = None) -> None:
        selected = [run.folder for run in ([select] if select else self.selection)]
        with QSignalBlocker(self.list):
            self.list.clear()
            self.runs = known_runs()
            for run in self.runs:
                item = QListWidgetItem(_text_of(run), self.list)
                item.setToolTip(tooltip(str(run.folder)))
                item.setSelected(run.folder in selected)

    def update_selected(self) -> None:
        for item, run in zip(self.list.selectedItems(), self.selection, strict=True):
            item.setText(_text_of(run))


def _text_of(run: Run) -> str:
    return f"{run.folder.name}\n{_summary(run)}"


def _summary(run: Run) -> str:
    try:
        best, last = read_model(run.best).metadata, read_model(run.last).metadata
        task = find_task(best.task)
    except UserError:
        return "no model yet"
    name = next(iter(task.metrics))
    score = (
        f", {task.metric(name).title} {task.metric(name).format(best.card.scores[name])}"
        if name in best.card.scores
        else ""
    )
    return f"{task.title}, step {last.step:,}{score}"
