"""The list of runs: choose one to see it, several to overlay them."""

from functools import lru_cache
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
from mrigui.tasks import TASKS, find_task

_NO_MODEL = "no model yet"
_MOST_REMEMBERED = 4096


class PastRuns(QWidget):
    """The Past runs tab: the runs that this user has trained or added, and the controls to resume one."""

    chosen = Signal()
    """The selection has changed."""
    listed = Signal()
    """The runs have been read again."""
    resume_asked = Signal()

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self.runs: list[Run] = []
        self.list = QListWidget()
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.itemSelectionChanged.connect(self.chosen)
        self.steps = QLineEdit(placeholderText="steps")
        self.minutes = QLineEdit(placeholderText="minutes")
        for box in (self.steps, self.minutes):
            box.setToolTip("To train a run for longer, enter its new total. Leave both empty to keep its budget.")
        self.resume_button = button("Resume", self.resume_asked.emit, "play")
        add_button = button("Add a run folder…", self._ask_for_folder)
        hint = label("Ctrl-click several runs to overlay them.", "muted", wrap=True)
        budget = row(label("New total", "muted"), self.steps, self.minutes)
        self.setLayout(column(self.list, hint, budget, row(self.resume_button, add_button), margin=8))
        self.refresh()

    @property
    def selection(self) -> list[Run]:
        """The selected runs, in the order in which they were selected."""
        return [self.runs[self.list.row(item)] for item in self.list.selectedItems()]

    def new_budget(self) -> Config:
        """Return the totals that are typed for resuming a run. It holds no setting if none is typed."""
        typed = {"steps": self.steps.text().strip(), "minutes": self.minutes.text().strip()}
        return Config({name: text for name, text in typed.items() if text})

    def add(self, *folders: Path) -> None:
        """Add runs' folders to the list, and select the last of them."""
        runs = [Run(folder) for folder in folders]
        try:
            for run in runs:
                if not run.config.is_file():
                    raise UserError(f"{run.folder} is not a run: it has no config.toml.")
                remember(run)
        except UserError as error:
            self._messages.show_error(str(error))
            return
        self.refresh(runs[-1] if runs else None)
        self.chosen.emit()

    def refresh(self, select: Run | None = None) -> None:
        """List the runs again, and select `select`, or else those that were selected."""
        selected = [select.folder] if select else [run.folder for run in self.selection]
        with QSignalBlocker(self.list):
            self.list.clear()
            self.runs = known_runs()
            for run in self.runs:
                item = QListWidgetItem(_text_of(run), self.list)
                item.setToolTip(tooltip(str(run.folder)))
                item.setSelected(run.folder in selected)
        self.listed.emit()

    def set_selected(self, run: Run, selected: bool) -> None:
        """Add a run to the selection, or take it out."""
        for index, known in enumerate(self.runs):
            if known.folder == run.folder:
                self.list.item(index).setSelected(selected)

    def update_selected(self) -> None:
        """Read the selected runs' steps and scores again."""
        for item, run in zip(self.list.selectedItems(), self.selection, strict=True):
            item.setText(_text_of(run))

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose a run", "runs", self.add)


def _text_of(run: Run) -> str:
    try:
        written = tuple(file.stat().st_mtime_ns for file in (run.best, run.last))
    except OSError:
        return f"{run.folder.name}\n{_NO_MODEL}"
    return f"{run.folder.name}\n{_summary(run.folder, written, tuple(TASKS))}"


@lru_cache(maxsize=_MOST_REMEMBERED)
def _summary(folder: Path, _written: tuple[int, ...], _tasks: tuple[str, ...]) -> str:
    """Say in one line what a run trains, how far it has come, and its best score on the task's first metric.

    The files are read again only if they were written since, or if the user has loaded another task.
    """
    run = Run(folder)
    try:
        best = read_model(run.best).metadata
        last = read_model(run.last).metadata
        task = find_task(best.task)
    except UserError:
        return _NO_MODEL
    progress = f"{task.title}, step {last.step:,}"
    name = next(iter(task.metrics))
    if name not in best.card.scores:
        return progress
    metric = task.metric(name)
    return f"{progress}, {metric.title} {metric.format(best.card.scores[name])}"
