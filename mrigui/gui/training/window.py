"""The training window: it starts the engine on a thread, and passes its events to the monitor."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from mrigui.engine import events
from mrigui.engine.control import Control
from mrigui.engine.durations import duration_text
from mrigui.engine.events import Finished, Previewed, TrainingEvent
from mrigui.engine.models import Model
from mrigui.engine.task import TrainingData
from mrigui.engine.training.history import History, read_history
from mrigui.engine.training.runs import Run, RunRequest, request_run
from mrigui.engine.training.samples import newest_samples
from mrigui.errors import UserError
from mrigui.gui.training.data_check import DataCheck
from mrigui.gui.training.evaluation import EvaluationPanel
from mrigui.gui.training.following import Following
from mrigui.gui.training.monitor import Monitor
from mrigui.gui.training.past_runs import PastRuns
from mrigui.gui.training.plots import ShownRun
from mrigui.gui.training.runs_table import RunsTable
from mrigui.gui.training.setup import Setup
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import ProgressBar, button, label
from mrigui.gui.widgets.drops import accept_drop, dropped_paths
from mrigui.gui.widgets.layouts import clipped, column, holding, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Outcome, Worker, end_workers, sentence_for
from mrigui.tasks import find_task
from mrigui.workflow.sweeps.events import RunBegan, SweepOutcome
from mrigui.workflow.sweeps.plan import PLAN_FILE, Sweep

# How often the line with the step and the speed changes.
_PACE_SECONDS = 1.0


@dataclass(frozen=True)
class _Reopened:
    """What a run had logged up to the step at which it starts."""

    history: History
    previewed: Previewed | None


class _Told(NamedTuple):
    """What a worker passes on of a run."""

    run: Run
    event: TrainingEvent | RunBegan | _Reopened


def _pass_on(emit: Emit, run: Run, event: TrainingEvent | RunBegan) -> None:
    if isinstance(event, events.Started):
        emit(_Told(run, _Reopened(read_history(run.history), newest_samples(run.samples))))
    emit(_Told(run, event))


class TrainingWindow(QWidget):
    """The window in which runs are set up, trained, watched, compared and evaluated: one run or sweep at a time."""

    model_listed = Signal(str)
    """A run has ended, and its model is in the library under this name."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("mrigui: training")
        self.setAcceptDrops(True)
        self.worker: Worker | None = None
        self._next_pace = 0.0
        self._live: dict[Path, ShownRun] = {}
        """The runs of the worker, by their folders."""
        self._newest: Run | None = None
        self._place_in_sweep = ""
        self._can_pause = True
        self.messages = MessageBar()
        self.check = DataCheck()
        self.monitor = Monitor()
        self.setup = Setup(self.check, self.messages)
        self.past = PastRuns(self.messages)
        self.runs_table = RunsTable(self.past, self.messages)
        self.watching = QSplitter(Qt.Orientation.Vertical, handleWidth=1)
        self.evaluation = EvaluationPanel(self.messages)
        self._following = Following(self, self.monitor, self.messages)
        self.start_button = button("Start", self.start, "play", "primary")
        self.pause_button = button("Pause", self.pause, "pause")
        self.stop_button = button("Stop and keep", self.stop, "stop")
        self.status = label()
        self.device = label(role="muted")
        self.progress = ProgressBar()
        self.sides = QTabWidget()
        self.pages = QTabWidget()
        self._splitter = QSplitter(handleWidth=1)
        self._lay_out()
        self._following.advanced.connect(self._show_followed_step)
        self.setup.checking.connect(self._show_data_check)
        self.setup.readiness_changed.connect(self._show_buttons)
        self.past.chosen.connect(self._show_past_runs)
        self.past.resume_asked.connect(self.resume)
        self._show_buttons()

    def _lay_out(self) -> None:
        self.sides.addTab(self.setup, "New run")
        self.sides.addTab(self.past, "Past runs")
        self.pages.addTab(self.check, "Data")
        self.watching.addWidget(self.runs_table)
        self.watching.addWidget(self.monitor)
        self.watching.setSizes([1000, 3000])
        self.runs_table.hide()
        self.sides.currentChanged.connect(lambda: self.runs_table.setVisible(self.sides.currentWidget() is self.past))
        self.pages.addTab(self.watching, "Monitor")
        self.pages.addTab(self.evaluation, "Evaluate")
        self._splitter.addWidget(self.sides)
        self._splitter.addWidget(holding(column(self.messages, self.pages, spacing=0)))
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setSizes([310, 970])
        self.progress.setFixedWidth(160)
        status = clipped(self.status)
        buttons = (self.start_button, self.pause_button, self.stop_button)
        bar = row(*buttons, self.progress, status, self.device, margin=8, spacing=10)
        bar.setStretchFactor(status, 1)
        layout = column(bar, self._splitter, spacing=0)
        layout.setStretchFactor(self._splitter, 1)
        self.setLayout(layout)
        most_of_screen = self.screen().availableSize() * 0.94
        self.resize(most_of_screen.boundedTo(QSize(1280, 800)))
        preferences.restore_layout("training", self, self._splitter)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        """Open what was dropped: a settings file, a run's or a sweep's folder, or else test data or training data."""
        accept_drop(event)
        first, *others = dropped_paths(event.mimeData())
        if others:
            self.messages.show_error("Drop only one folder: the one that holds all the cases.")
        elif first.suffix.lower() == ".toml":
            self.setup.load_settings(first)
        elif (first / PLAN_FILE).is_file():
            self._list_sweep(first)
        elif Run(first).checkpoints.is_dir() or Run(first).best.is_file():
            self.sides.setCurrentWidget(self.past)
            self.past.add(first)
        elif self.pages.currentWidget() is self.evaluation:
            self.evaluation.evaluate(first)
        else:
            self.sides.setCurrentWidget(self.setup)
            self.setup.use_folder(first)

    def show_evaluation(self, model: Model | None) -> None:
        """Show the Evaluate page, with this model selected."""
        self.evaluation.refresh(model)
        self.pages.setCurrentWidget(self.evaluation)

    def start(self) -> None:
        """Start the new run or sweep that has been set up."""
        try:
            if self.setup.sweep.is_used:
                self._train_sweep(self.setup.planned_sweep())
            else:
                self._train(*self.setup.request())
        except UserError as error:
            self.messages.show_error(str(error))

    def resume(self) -> None:
        """Resume the run that is selected under Past runs, or else the unfinished sweep that it is a part of."""
        [run] = self.past.selection
        budget = self.past.new_budget()
        try:
            sweep = Sweep.at(run.folder.parent)
            if sweep and not budget.settings and not all(map(sweep.is_finished, sweep.runs())):
                self._train_sweep(sweep)
            else:
                self._train(request_run(run.folder, budget, find_task), None)
        except UserError as error:
            self.messages.show_error(str(error))

    def _list_sweep(self, folder: Path) -> None:
        """Show the runs of a sweep that was dropped. Dropping it trains nothing, and so runs no code that it names."""
        try:
            sweep = Sweep.at(folder)
            begun = [run for run in sweep.runs() if run.config.is_file()] if sweep else []
        except UserError as error:
            self.messages.show_error(str(error))
            return
        self.sides.setCurrentWidget(self.past)
        self.past.add(*(run.folder for run in begun))

    def pause(self) -> None:
        """Pause the live run, or let it go on if it is paused."""
        if not self.worker:
            return
        if self.worker.control.paused:
            self.worker.control.resume()
        else:
            self.worker.control.pause()
        self._show_buttons()

    def stop(self) -> None:
        """End the live run early. It validates once more, and its model is kept."""
        if self.worker:
            self.worker.control.stop()
            self.status.setText("Stopping: validating once more…")
            self._show_buttons()

    def _train(self, request: RunRequest, data: TrainingData | None) -> None:
        """Train on a worker. Without `data`, the engine reads it itself."""

        def work(control: Control, emit: Emit) -> Finished | None:
            from mrigui.engine.training.trainer import train

            return train(request, partial(_pass_on, emit, request.run), control, data)

        self._begin(work, self._finished)
        self._show_live(request)

    def _train_sweep(self, sweep: Sweep) -> None:
        devices = self.setup.sweep.device_names()

        def work(control: Control, emit: Emit) -> SweepOutcome:
            from mrigui.workflow.sweeps.training import train_sweep

            return train_sweep(sweep, partial(_pass_on, emit), control, devices)

        self._can_pause = len(devices) < 2
        self._begin(work, self._sweep_finished)

    def _begin(self, work: Callable[[Control, Emit], Outcome], done: Callable[[Outcome], None]) -> None:
        self.messages.clear()
        self._following.stop()
        self.pages.setCurrentWidget(self.watching)
        self.status.setText("Starting…")
        self.progress.show_share(None)
        self.worker = Worker(self, work, done, self._failed, self._take, self._ended)
        self._show_buttons()

    def _show_live(self, request: RunRequest) -> None:
        """Turn to a run that is about to start."""
        self._following.stop()
        self._newest = request.run
        self._live[request.run.folder] = ShownRun(request.run.folder.name, request.task)
        self.monitor.show_runs([self._live[request.run.folder]], None)

    def _take(self, told: _Told) -> None:
        """Pass an event of a live run to the status line, the list of runs and the monitor."""
        run, event = told
        if isinstance(event, RunBegan):
            self._place_in_sweep = f"Run {event.number} of {event.count}    "
            self._show_live(event.request)
            return
        shown = self._live[run.folder]
        is_newest = self._newest is not None and run.folder == self._newest.folder
        if isinstance(event, _Reopened):
            shown.history = event.history
            if is_newest:
                self.monitor.show_runs([shown], event.previewed)
            return
        if isinstance(event, events.Notice):
            self.messages.show_notes([f"{run.folder.name}: {event.text}" if self._place_in_sweep else event.text])
        elif is_newest:
            self._show_status(event)
        is_unlisted = isinstance(event, events.Checkpointed) and all(
            each.folder != run.folder for each in self.past.runs
        )
        if is_unlisted or isinstance(event, Finished):
            self.past.refresh(run if is_newest else None)
        self.monitor.take(shown, event)

    def _show_status(self, event: TrainingEvent) -> None:
        assert self.worker is not None
        match event:
            case events.Status():
                self.status.setText(event.text)
            case events.Started():
                self._next_pace = 0.0
                self.device.setText(event.device)
                self.status.setText(
                    f"Resuming at step {event.step:,}" if event.resumed else "Validating the untrained model…"
                )
                self.progress.show_share(0)
            case events.Stepped() if time.monotonic() >= self._next_pace:
                self._next_pace = time.monotonic() + _PACE_SECONDS
                self.progress.show_share(event.progress)
                if not self.worker.control.stopping:
                    self.status.setText(self._place_in_sweep + _pace(event))
            case events.Paused(paused=True):
                self._next_pace = 0.0
                self.status.setText("Paused, with a checkpoint saved")

    def _failed(self, message: str) -> None:
        self.status.setText("Stopped by an error")
        self.messages.show_error(message)

    def _finished(self, finished: Finished | None) -> None:
        assert finished is not None
        listed = f". The model is in the list as {finished.model}" if finished.model else ""
        self.status.setText(f"{finished.ending.capitalize()} at step {finished.step:,}{listed}")
        if finished.ending is events.Ending.COMPLETED:
            self.progress.show_share(1)
        if finished.model:
            self._offer(finished.model)

    def _sweep_finished(self, outcome: SweepOutcome) -> None:
        ending = "The sweep is finished" if outcome.is_whole else "The sweep is not finished: resume it under Past runs"
        listed = f". In the list: {', '.join(outcome.listed)}" if outcome.listed else ""
        self.status.setText(ending + listed)
        self.progress.show_share(outcome.is_whole)
        self.messages.show_notes(outcome.notes)
        if outcome.failures:
            self.messages.show_error(sentence_for(outcome.failures[0]))
            self.messages.show_notes([str(failure) for failure in outcome.failures[1:]])
        if outcome.listed:
            self._offer(outcome.listed[0])
        self.sides.setCurrentWidget(self.past)

    def _offer(self, model: str) -> None:
        """Have the main window and the Evaluate page turn to a model that is new in the list."""
        self.model_listed.emit(model)
        if not self.evaluation.worker:
            self.evaluation.refresh()
            self.evaluation.model.setCurrentText(model)

    def _ended(self) -> None:
        """Get ready for the next run, however the live one ended."""
        self.past.refresh(self._newest)
        self.worker = None
        self._live = {}
        self._newest = None
        self._place_in_sweep = ""
        self._can_pause = True
        never_started = self.progress.maximum() == 0
        if never_started:
            self.progress.show_share(0)
            self.status.setText("Not started")
        self.setup.name.clear()
        self.setup.refresh()
        self.monitor.graphs.redraw()
        self._show_buttons()

    def _show_buttons(self) -> None:
        steerable = self.worker is not None and not self.worker.control.stopping
        paused = self.worker is not None and self.worker.control.paused
        self.start_button.setEnabled(not self.worker and self.setup.data is not None)
        self.past.resume_button.setEnabled(not self.worker and len(self.past.selection) == 1)
        self.pause_button.setText("Resume" if paused else "Pause")
        self.pause_button.setIcon(theme.icon("play" if paused else "pause"))
        self.pause_button.setEnabled(steerable and self._can_pause)
        self.stop_button.setEnabled(steerable)

    def _show_past_runs(self) -> None:
        runs = self.past.selection
        self._show_buttons()
        if runs:
            self.pages.setCurrentWidget(self.watching)
            self._following.show(runs, dict(self._live))

    def _show_data_check(self) -> None:
        if not self.worker:
            self.pages.setCurrentWidget(self.check)

    def _show_followed_step(self, name: str, step: int) -> None:
        self.past.update_selected()
        if not self.worker:
            self.status.setText(f"Following {name}, which is being trained elsewhere: step {step:,}")
            self.progress.show_share(0)
            self.device.clear()

    def end_workers(self) -> None:
        """End all work in the background. A live run saves a checkpoint before this returns."""
        self._following.stop()
        end_workers(self)
        self.worker = None

    def closeEvent(self, event: QCloseEvent) -> None:
        """Remember the layout. Closing this window only hides it: a run goes on."""
        preferences.save_layout("training", self, self._splitter)
        event.accept()


def _pace(event: events.Stepped) -> str:
    """Write the status line of a run under way: its step, speed, wait for data, memory and the time left."""
    speed = f"{event.steps_per_second:.1f} steps/s, {event.waiting_share:.0%} waiting for data"
    memory = f"{event.memory_bytes / 2**30:.1f} GB"
    return f"Step {event.steps[-1]:,}    {speed}    {memory}    {duration_text(event.seconds_left)} left"
