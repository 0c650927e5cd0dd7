"""The table of runs above the monitor: their differing settings and their scores, with a tick for each to overlay."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QWidget

from mrigui.engine.training.runs import Run
from mrigui.gui.training.past_runs import PastRuns
from mrigui.gui.training.score_table import ScoreRow, ScoreTable
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.workflow.papers.saving import export_runs
from mrigui.workflow.sweeps.tables import Cell, of_same_task, runs_table


class RunsTable(QWidget):
    """Lists the past runs of the selected run's task. Its ticks are the selection of `PastRuns`."""

    def __init__(self, past: PastRuns, messages: MessageBar) -> None:
        super().__init__()
        self._past = past
        self._messages = messages
        self._runs: list[Run] = []
        self._reading: Worker | None = None
        self.table = ScoreTable()
        self.table.itemChanged.connect(self._tick)
        self.table_button = button("Save table…", self._ask_for_table)
        self.curves_button = button("Save curves…", self._ask_for_curves)
        hint = label("Tick runs to overlay their curves. Click a heading to sort.", "muted")
        self.setLayout(column(row(hint, STRETCH, self.table_button, self.curves_button), self.table, margin=8))
        past.chosen.connect(self._follow_selection)
        past.listed.connect(self.refresh)

    def showEvent(self, _event: object) -> None:
        self.refresh()

    def _follow_selection(self) -> None:
        """Tick the selected runs. Nothing is read unless the first of them is of another task than those on show."""
        listed = {run.folder for run in self._runs}
        if all(run.folder in listed for run in self._past.selection[:1]):
            self._show_ticks()
        else:
            self.refresh()

    def refresh(self) -> None:
        """Read the runs again, in the background, since each has files of its own."""
        self._show_ticks()
        known = self._past.runs
        if not self.isVisible() or not known:
            return
        [leading, *_] = self._past.selection or known

        def work(*_: object) -> tuple[list[Run], list[list[Cell]]]:
            runs = of_same_task(leading, known)
            return runs, runs_table(runs)

        if self._reading:
            self._reading.abandon()
        self._reading = Worker(self, work, self._show, self._messages.show_error)

    def _show(self, read: tuple[list[Run], list[list[Cell]]]) -> None:
        self._runs, rows = read
        if rows[1:] == [shown.cells for shown in self.table.rows]:  # showing them anew would scroll the table back
            self._show_ticks()
            return
        self.table.show_rows(rows)
        self._show_ticks()
        self.table.fit_columns()  # the ticks take room too

    def _show_ticks(self) -> None:
        selected = {run.folder for run in self._past.selection}
        self.curves_button.setEnabled(bool(selected))
        with QSignalBlocker(self.table):
            for shown, run in zip(self.table.rows, self._runs, strict=True):
                shown.setCheckState(0, Qt.CheckState.Checked if run.folder in selected else Qt.CheckState.Unchecked)

    def _tick(self, changed: ScoreRow) -> None:
        self._past.set_selected(self._runs[changed.place], changed.checkState(0) == Qt.CheckState.Checked)

    def _ask_for_table(self) -> None:
        runs = self._runs
        preferences.ask_to_save(self, "Save the table", "export", "runs", ".csv", lambda path: self._save(runs, path))

    def _ask_for_curves(self) -> None:
        runs = self._past.selection
        suffixes = (".svg", ".pdf")
        preferences.ask_to_save(
            self, "Save the curves", "export", "curves", suffixes, lambda path: self._save(runs, path)
        )

    def _save(self, runs: list[Run], path: Path) -> None:
        Worker(self, lambda *_: export_runs(runs, path), lambda _: None, self._messages.show_error)
