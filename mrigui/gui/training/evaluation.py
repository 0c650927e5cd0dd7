"""Scoring a model on a test folder."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QSplitter, QTreeWidgetItem, QWidget

from mrigui.engine.control import Control
from mrigui.engine.evaluation import Evaluation, evaluate
from mrigui.engine.models import Model
from mrigui.engine.task import Scored
from mrigui.files import file_safe, home, unused
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, fit_columns, label, table
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.preview import Preview
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.tasks import list_models, task_of

_SCORING = "Scoring…"


class EvaluationPanel(QWidget):
    """The Evaluate page: a model's scores on each case of a test folder, and the selected case's pictures."""

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self._models: list[Model] = []
        self._cases: list[Scored] = []
        self.worker: Worker | None = None
        self.out: Path | None = None
        """The folder that the latest evaluation writes to."""
        self.model = Choice()
        self.model.setMinimumWidth(200)
        self._start_button = button("Choose a test folder…", self._ask_for_folder, "folder-open-outline")
        self._cancel_button = button("Cancel", self._cancel)
        self._files_button = button("Show the files", self._show_files)
        hint = "Choose a model, then drop a test folder that is laid out like training data."
        self.status = label(hint, "muted", wrap=True)
        self.table = table("")
        self.table.currentItemChanged.connect(self._show_case)
        self.preview = Preview()
        self._lay_out()
        self.refresh()

    def _lay_out(self) -> None:
        controls = row(label("Model"), self.model, self._start_button, self._cancel_button, STRETCH, self._files_button)
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        splitter.addWidget(self.table)
        splitter.addWidget(self.preview)
        splitter.setSizes([1000, 1000])
        layout = column(controls, self.status, splitter, margin=8)
        layout.setStretchFactor(splitter, 1)
        self.setLayout(layout)

    def refresh(self, choose: Model | None = None) -> None:
        """List the models again, and select `choose`. A model that was opened from a file is added to the list."""
        name = choose.name if choose else self.model.currentText()
        self._models, _ = list_models()
        if choose and choose.source == "file":
            self._models = [choose, *self._models]
        self.model.clear()
        self.model.addItems([model.name for model in self._models])
        self.model.setCurrentText(name)
        self._show_buttons()

    def evaluate(self, folder: Path) -> None:
        """Start scoring the selected model on a test folder, unless an evaluation is under way."""
        if self.worker or not self._models:
            return
        model = self._models[self.model.currentIndex()]
        out = _new_folder_for(model)

        def work(control: Control, emit: Emit) -> Evaluation:
            task = task_of(model)
            return evaluate(task, model, folder, task.inference_settings(), out, control, emit)

        self.out = out
        self._messages.clear()
        self._cases = []
        self.table.clear()
        self.status.setText(_SCORING)
        done = partial(self._done, model)
        self.worker = Worker(self, work, done, self._messages.show_error, self._add_case, self._ended)
        self._show_buttons()

    def _done(self, model: Model, evaluation: Evaluation) -> None:
        left_out = [f"{problem} It was left out." for problem in evaluation.problems]
        self._messages.show_notes([*evaluation.warnings, *left_out])
        self.status.setText(
            f"The baseline is {task_of(model).baseline}. The scores, predictions and pictures are in {self.out}"
        )

    def _ended(self) -> None:
        self.worker = None
        if self.status.text() == _SCORING:
            self.status.setText("Scoring stopped before the end.")
        self._show_buttons()

    def _add_case(self, case: Scored) -> None:
        """Add a case that has been scored, and select it. The table is filled anew, since its mean has changed."""
        self._cases.append(case)
        titles, *rows = Evaluation(self._cases, []).table()
        self.table.clear()
        self.table.setColumnCount(len(titles))
        self.table.setHeaderLabels([str(title).replace("_", " ") for title in titles])
        items = [QTreeWidgetItem(self.table, [_cell_text(cell) for cell in cells]) for cells in rows]
        fit_columns(self.table)
        self.table.setCurrentItem(items[-2])  # the last row is the mean

    def _show_case(self, item: QTreeWidgetItem | None) -> None:
        index = self.table.indexOfTopLevelItem(item) if item else len(self._cases)
        is_case = index < len(self._cases)
        self.preview.show_row(self._cases[index].picture if is_case else {})

    def _show_buttons(self) -> None:
        self._start_button.setEnabled(not self.worker and bool(self._models))
        self._cancel_button.setEnabled(self.worker is not None)
        self._files_button.setEnabled(self.out is not None and self.out.exists())

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose the test data", "data", self.evaluate)

    def _cancel(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _show_files(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.out)))


def _new_folder_for(model: Model) -> Path:
    parent = home() / "evaluations"
    taken = [path.name for path in parent.glob("*")]
    return parent / unused(file_safe(model.name), taken)


def _cell_text(cell: str | float) -> str:
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)
