"""Scoring a model on a test folder."""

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


class EvaluationPanel(QWidget):
    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self._models: list[Model] = []
        self._cases: list[Scored] = []
        self.worker: Worker | None = None
        self.out: Path | None = None
        self.model = Choice()
        self.model.setMinimumWidth(200)
        self._start = button("Choose a test folder…", self._ask_for_folder, "folder-open-outline")
        self._cancel = button("Cancel", lambda: self.worker.control.cancel() if self.worker else None)
        self._open = button("Show the files", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.out))))
        self.status = label(
            "Choose a model, then drop a test folder that is laid out like training data.", "muted", True
        )
        self.table, self.preview = table(""), Preview()
        self.table.currentItemChanged.connect(self._show_case)
        parts = QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        parts.addWidget(self.table)
        parts.addWidget(self.preview)
        parts.setSizes([1000, 1000])
        layout = column(
            row(label("Model"), self.model, self._start, self._cancel, STRETCH, self._open),
            self.status,
            parts,
            margin=8,
        )
        layout.setStretch(2, 1)
        self.setLayout(layout)
        self.refresh()

    def refresh(self, choose: Model | None = None) -> None:
        name = choose.name if choose else self.model.currentText()
        self._models = [*([choose] if choose and choose.source == "file" else []), *list_models()[0]]
        self.model.clear()
        self.model.addItems([model.name for model in self._models])
        self.model.setCurrentText(name)
        self._show_buttons()

    def _show_buttons(self) -> None:
        self._start.setEnabled(not self.worker and bool(self._models))
        self._cancel.setEnabled(self.worker is not None)
        self._open.setEnabled(self.out is not None and self.out.exists())

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose the test data", "data", self.evaluate)

    def evaluate(self, folder: Path) -> None:
        if self.worker or not self._models:
            return
        model, parent = self._models[self.model.currentIndex()], home() / "evaluations"
        self.out = out = parent / unused(file_safe(model.name), [path.name for path in parent.glob("*")])

        def work(control: Control, emit: Emit) -> Evaluation:
            task = task_of(model)
            return evaluate(task, model, folder, task.inference_settings(), out, control, emit)

        def scored(case: Scored) -> None:
            self._show_cases([*self._cases, case])

        def done(evaluation: Evaluation) -> None:
            self._messages.show_notes([f"{problem} It was left out." for problem in evaluation.problems])
            self.status.setText(
                f"The baseline is {task_of(model).baseline}. scores.csv, predictions and pictures are in {out}"
            )

        def ended() -> None:
            self.worker = None
            self.status.setText(self.status.text().replace("Scoring…", "Stopped before the end."))
            self._show_buttons()

        self._messages.clear()
        self._cases = []
        self.table.clear()
        self.status.setText("Scoring…")
        self.worker = Worker(self, work, done, self._messages.show_error, scored, ended)
        self._show_buttons()

    def _show_cases(self, cases: list[Scored]) -> None:
        self._cases = cases
        titles, *rows = Evaluation(cases, []).table()
        self.table.clear()
        self.table.setColumnCount(len(titles))
        self.table.setHeaderLabels([str(title).replace("_", " ") for title in titles])
        items = [
            QTreeWidgetItem(self.table, [f"{c:.3f}" if isinstance(c, float) else c for c in cells]) for cells in rows
        ]
        fit_columns(self.table)
        self.table.setCurrentItem(items[-2])

    def _show_case(self, item: QTreeWidgetItem | None) -> None:
        index = self.table.indexOfTopLevelItem(item) if item else len(self._cases)
        self.preview.show_row(self._cases[index].picture if index < len(self._cases) else {})
