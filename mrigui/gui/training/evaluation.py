"""Scoring models on a test folder."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from mrigui.engine.control import Control
from mrigui.engine.evaluation import Evaluation
from mrigui.engine.models import Model
from mrigui.engine.task import Scored
from mrigui.files import file_safe, home, unused
from mrigui.gui.training.contestants import Contestants
from mrigui.gui.training.score_table import ScoreTable
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.preview import Preview
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.workflow.papers.comparison import Comparison, compare
from mrigui.workflow.papers.saving import export
from mrigui.workflow.papers.tables import CAPTION, FIGURE_SUFFIXES, TABLE_SUFFIXES, printed_rows

_HINT = "Choose a model, then drop a test folder that is laid out like training data, or a CSV manifest."
_SCORING = "Scoring…"
_WIDEST_MODEL_NAME = 260


class EvaluationPanel(QWidget):
    """The Evaluate page: models' scores on each case of a test folder, their summary, and a case's pictures."""

    case_opened = Signal(Path)
    """The folder with a case's scans, truth, result and error, which the main window is to show."""

    def __init__(self, messages: MessageBar) -> None:
        super().__init__()
        self._messages = messages
        self._cases: dict[str, list[Scored]] = {}
        """By model, as far as they are scored."""
        self._comparison: Comparison | None = None
        self._folder: Path | None = None
        self.worker: Worker | None = None
        self.out: Path | None = None
        """The folder that the latest evaluation writes to."""
        self.contestants = Contestants()
        self.contestants.changed.connect(self._forget_scores)
        self.model = self.contestants.model
        self._start_button = button("Test folder…", self._ask_for_folder, "folder-open-outline")
        self._manifest_button = button("CSV…", lambda: preferences.ask_manifest(self, self.evaluate))
        self.again_button = button("Score again", self._evaluate_again)
        self._cancel_button = button("Cancel", self._cancel)
        self.open_button = button("Open in viewer", self._open_case)
        self.export_button = button("Export…", self._ask_to_export)
        self._files_button = button("Show the files", self._show_files)
        self.status = label(_HINT, "muted", wrap=True)
        self.shown_model = Choice()
        self.shown_model.setSizeAdjustPolicy(Choice.SizeAdjustPolicy.AdjustToContents)
        self.shown_model.setMaximumWidth(_WIDEST_MODEL_NAME)
        self.shown_model.setToolTip("The model whose cases and pictures are shown")
        self.shown_model.activated.connect(self._show_cases)
        self.table = ScoreTable()
        self.table.currentItemChanged.connect(self._show_case)
        self.table.itemDoubleClicked.connect(self._open_case)
        self.summary = ScoreTable()
        self.tables = QTabWidget()
        self.preview = Preview()
        self._lay_out()
        self.refresh()

    def _lay_out(self) -> None:
        starting = (self._start_button, self._manifest_button, self.again_button, self._cancel_button)
        controls = row(*starting, STRETCH, self.shown_model, self.open_button, self.export_button, self._files_button)
        self.tables.addTab(self.table, "Cases")
        self.tables.addTab(holding(column(self.summary, label(CAPTION, "muted", wrap=True))), "Summary")
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        splitter.addWidget(self.tables)
        splitter.addWidget(self.preview)
        splitter.setSizes([1000, 1000])
        layout = column(self.contestants, controls, self.status, splitter, margin=8)
        layout.setStretchFactor(splitter, 1)
        self.setLayout(layout)

    def refresh(self, choose: Model | None = None) -> None:
        """List the models again, and select `choose`. A model that was opened from a file is added to the list."""
        self.contestants.refresh(choose)
        self._show_buttons()

    def evaluate(self, folder: Path) -> None:
        """Start scoring the chosen models on a test folder, unless an evaluation is under way."""
        models = self.contestants.chosen()
        if self.worker or not models:
            return
        settings = self.contestants.settings()
        out = _new_folder_for(models[0])

        def work(control: Control, emit: Emit) -> Comparison:
            comparison = compare(models, folder, settings, out, control, lambda *scored: emit(scored))
            printed_rows(comparison)  # the statistics are worked out at their first use, and take a moment
            return comparison

        self._forget_scores()
        self.out = out
        self._folder = folder
        self._messages.clear()
        self.status.setText(_SCORING)
        self.worker = Worker(self, work, self._done, self._messages.show_error, self._add_case, self._ended)
        self._show_buttons()

    def _evaluate_again(self) -> None:
        if self._folder:
            self.evaluate(self._folder)

    def _forget_scores(self) -> None:
        """Clear the page, so that no score stands under the name or the settings of another model."""
        self._cases = {}
        self._comparison = None
        self.shown_model.clear()
        self.table.show_rows([])
        self.summary.show_rows([])
        self.status.setText(_HINT)
        self._show_buttons()

    def _done(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._messages.show_notes([*comparison.warnings, *comparison.left_out])
        self.summary.show_rows(printed_rows(comparison))
        self.shown_model.setCurrentIndex(0)
        self._show_cases()
        self.tables.setCurrentIndex(len(self._cases) > 1)
        self.status.setText(
            f"The baseline is {comparison.task.baseline}. The scores, predictions and pictures are in {self.out}"
        )

    def _ended(self) -> None:
        self.worker = None
        if self.status.text() == _SCORING:
            self.status.setText("Scoring stopped before the end.")
        self._show_buttons()

    def _add_case(self, scored: tuple[str, Scored]) -> None:
        """Add a case that has been scored, and select it."""
        model, case = scored
        if model not in self._cases:
            self.shown_model.addItem(model)
        self._cases.setdefault(model, []).append(case)
        self.shown_model.setCurrentText(model)
        self._show_cases()
        self.table.setCurrentItem(self.table.rows[-2])  # the last row is the mean

    def _show_cases(self) -> None:
        """Fill the table with one model's cases, and stay with the case that is selected."""
        selected = self.table.currentItem()
        name = selected.text(0) if selected else None
        self.table.show_rows(Evaluation(self._shown_cases, []).table(), ends_in_total=True)
        self.table.setCurrentItem(next((each for each in self.table.rows if each.text(0) == name), self.table.rows[0]))

    @property
    def _shown_cases(self) -> list[Scored]:
        return self._cases.get(self.shown_model.currentText(), [])

    @property
    def _case(self) -> Scored | None:
        """The selected case. The row of means is none."""
        place = self.table.current_place
        return self._shown_cases[place] if place is not None and place < len(self._shown_cases) else None

    def _show_case(self) -> None:
        self.preview.show_row(self._case.picture if self._case else {})
        self._show_buttons()

    def _open_case(self) -> None:
        if self._case and self._case.viewing_folder:
            self.case_opened.emit(self._case.viewing_folder)

    def _show_buttons(self) -> None:
        is_free = not self.worker and self.model.count() > 0
        self.contestants.setEnabled(not self.worker)
        self._start_button.setEnabled(is_free)
        self._manifest_button.setEnabled(is_free)
        self.again_button.setEnabled(is_free and self._folder is not None)
        self._cancel_button.setEnabled(self.worker is not None)
        self.open_button.setEnabled(bool(self._case and self._case.viewing_folder))
        self.export_button.setEnabled(self._comparison is not None)
        self.shown_model.setVisible(self.shown_model.count() > 1)
        self._files_button.setEnabled(self.out is not None and self.out.exists())

    def _ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Choose the test data", "data", self.evaluate)

    def _ask_to_export(self) -> None:
        assert self._comparison is not None
        save = partial(self._export, self._comparison)
        suffixes = (*TABLE_SUFFIXES, *FIGURE_SUFFIXES)
        preferences.ask_to_save(self, "Export the table, or the pictures", "export", "scores", suffixes, save)

    def _export(self, comparison: Comparison, path: Path) -> None:
        Worker(self, lambda *_: export(comparison, path), lambda _: None, self._messages.show_error)

    def _cancel(self) -> None:
        if self.worker:
            self.worker.control.cancel()

    def _show_files(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.out)))


def _new_folder_for(model: Model) -> Path:
    parent = home() / "evaluations"
    taken = [path.name for path in parent.glob("*")]
    return parent / unused(file_safe(model.name), taken)
