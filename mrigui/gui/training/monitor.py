"""Watching a run: its curves, and what its model makes of validation scans."""

import html

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QSlider, QSplitter, QWidget

from mrigui.engine.events import Previewed, TrainingEvent
from mrigui.engine.training.history import Curve, points_of
from mrigui.gui.training.plots import Graphs, ShownRun, legend_entry
from mrigui.gui.widgets.basics import heading, label
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.preview import Preview

# Drawing takes the CPU from training, and curves change slowly.
_REDRAW_MILLISECONDS = 1000
_REDRAW_IN_BACKGROUND_MILLISECONDS = 3000
_MOST_NAMED = 12


class Monitor(QWidget):
    """The Monitor page: the graphs of one run above its validation pictures, or those of several runs overlaid."""

    def __init__(self) -> None:
        super().__init__()
        self.graphs = Graphs()
        self.preview = Preview()
        self._previewed: Previewed | None = None
        self._title = label("Start a run, or choose one under Past runs.", "muted", wrap=True)
        self._title.setTextFormat(Qt.TextFormat.RichText)
        self._preview_title = heading("")
        self.smoothing = QSlider(Qt.Orientation.Horizontal)
        self.smoothing.setValue(round(100 * self.graphs.smoothing))
        self.smoothing.setFixedWidth(110)
        self.smoothing.valueChanged.connect(self._restyle)
        self.logarithmic = QCheckBox("Log scale")
        self.logarithmic.toggled.connect(self._restyle)
        self.case = Choice()
        self.case.setMinimumWidth(90)
        self.case.hide()
        self.case.activated.connect(self._show_case)
        self._pictures = holding(column(row(self._preview_title, STRETCH, self.case), self.preview, spacing=0))
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.graphs.redraw)
        self._lay_out()

    def _lay_out(self) -> None:
        splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        splitter.addWidget(self.graphs)
        splitter.addWidget(self._pictures)
        splitter.setSizes([3000, 2000])
        controls = row(self._title, label("Smoothing", "muted"), self.smoothing, self.logarithmic, spacing=10)
        controls.setStretchFactor(self._title, 1)
        layout = column(controls, splitter, margin=8)
        layout.setStretchFactor(splitter, 1)
        self.setLayout(layout)

    def show_runs(self, runs: list[ShownRun], previewed: Previewed | None) -> None:
        """Show these runs in place of those on show. `previewed` holds the first run's pictures."""
        names = [legend_entry(number, run.name) for number, run in enumerate(runs[:_MOST_NAMED])]
        self._title.setText(" &nbsp; ".join(names) if len(runs) > 1 else html.escape("".join(run.name for run in runs)))
        self._pictures.setVisible(len(runs) < 2)  # overlaid curves need the room
        self.graphs.show_runs(runs)
        self.show_preview(previewed)

    def take(self, run: ShownRun, event: TrainingEvent) -> None:
        """Add an event of the live run, which need not be on show."""
        for name, points in points_of(event).items():
            run.history.setdefault(name, Curve()).extend(*points)
        if run in self.graphs.runs and not self._timer.isActive():
            self._timer.start(_REDRAW_MILLISECONDS if self.isActiveWindow() else _REDRAW_IN_BACKGROUND_MILLISECONDS)
        if isinstance(event, Previewed) and self.graphs.runs[:1] == [run]:
            self.show_preview(event)

    def show_preview(self, previewed: Previewed | None) -> None:
        """Show a validation's pictures, staying with the scan that the user has chosen."""
        self._previewed = previewed
        chosen = max(0, self.case.currentIndex())
        count = len(previewed.rows) if previewed else 0
        self.case.clear()
        self.case.addItems([f"Scan {number + 1}" for number in range(count)])
        self.case.setCurrentIndex(min(chosen, count - 1))
        self.case.setVisible(count > 1)
        self._preview_title.setText(f"VALIDATION AT STEP {previewed.step:,}" if previewed else "")
        self._show_case()

    def _show_case(self) -> None:
        self.preview.show_row(self._previewed.rows[self.case.currentIndex()] if self._previewed else {})

    def _restyle(self) -> None:
        self.graphs.smoothing = self.smoothing.value() / 100
        self.graphs.logarithmic = self.logarithmic.isChecked()
        self.graphs.redraw()
