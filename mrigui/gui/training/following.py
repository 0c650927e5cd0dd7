"""Showing runs from their folders, and following those that another process or machine is still writing."""

from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from mrigui.engine.events import Previewed
from mrigui.engine.training.config import Config
from mrigui.engine.training.history import Curve, History, HistoryReader
from mrigui.engine.training.runs import Run
from mrigui.engine.training.samples import newest_samples, sample_files
from mrigui.gui.training.monitor import Monitor
from mrigui.gui.training.plots import ShownRun
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Worker
from mrigui.tasks import find_task

# Runs are polled, since a network file system tells of no changes.
_POLL_MILLISECONDS = 2000


@dataclass(frozen=True)
class _Logged:
    """What a run has logged since the last look."""

    points: History
    replaces_all: bool
    """Whether the run went back to a checkpoint, so that these points replace the earlier ones."""


@dataclass
class _Followed:
    """A run that is on show."""

    run: Run
    shown: ShownRun
    reader: HistoryReader | None
    """None for the run that this window trains, whose events come directly."""

    def read_more(self) -> _Logged:
        if self.reader is None:
            return _Logged({}, replaces_all=False)
        return _Logged(*self.reader.more())


@dataclass(frozen=True)
class _Opened:
    """The runs as they were first read. The samples and the preview are those of the first run."""

    followed: list[_Followed]
    sample_files: list[Path]
    previewed: Previewed | None


@dataclass(frozen=True)
class _News:
    """What one look at the runs' folders found."""

    logged: list[_Logged]
    """One for each followed run."""
    sample_files: list[Path]
    previewed: Previewed | None
    """None unless the samples have changed."""


class Following(QObject):
    """Shows runs in the monitor, and keeps reading their folders on a worker for what has been added."""

    advanced = Signal(str, int)
    """A run's name, and the step that it has reached since the last look."""

    def __init__(self, parent: QObject, monitor: Monitor, messages: MessageBar) -> None:
        super().__init__(parent)
        self._monitor = monitor
        self._messages = messages
        self._followed: list[_Followed] = []
        self._sample_files: list[Path] = []
        self._worker: Worker | None = None
        self._timer = QTimer(self, singleShot=True, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)

    def stop(self) -> None:
        """Stop reading. The monitor keeps what it shows."""
        self._timer.stop()
        if self._worker:
            self._worker.abandon()

    def show(self, runs: list[Run], live: dict[Path, ShownRun]) -> None:
        """Show these runs and follow them. `live` holds the run that this window trains, if any, by its folder."""

        def work(*_: object) -> _Opened:
            followed = [_open(run, live) for run in runs]
            return _Opened(followed, sample_files(runs[0].samples), newest_samples(runs[0].samples))

        self.stop()
        self._worker = Worker(self, work, self._show_opened, self._messages.show_error)

    @property
    def _shown_runs(self) -> list[ShownRun]:
        return [followed.shown for followed in self._followed]

    def _show_opened(self, opened: _Opened) -> None:
        self._followed = opened.followed
        self._sample_files = opened.sample_files
        self._monitor.show_runs(self._shown_runs, opened.previewed)
        self._timer.start()

    def _poll(self) -> None:
        if not self._monitor.isVisible():
            self._timer.start()
            return
        runs = self._followed
        known_files = self._sample_files
        self._worker = Worker(self, lambda *_: _look(runs, known_files), self._show_news, self._messages.show_error)

    def _show_news(self, news: _News) -> None:
        self._sample_files = news.sample_files
        for shown, logged in zip(self._shown_runs, news.logged, strict=True):
            self._add_points(shown, logged)
        if any(logged.replaces_all for logged in news.logged):
            self._monitor.graphs.show_runs(self._shown_runs)
        self._monitor.graphs.redraw()
        if news.previewed:
            self._monitor.show_preview(news.previewed)
        self._timer.start()

    def _add_points(self, shown: ShownRun, logged: _Logged) -> None:
        if logged.replaces_all:
            shown.history = {}
        for name, curve in logged.points.items():
            shown.history.setdefault(name, Curve()).extend(curve.steps, curve.values)
        if logged.points:
            newest_step = max(curve.steps[-1] for curve in logged.points.values())
            self.advanced.emit(shown.name, int(newest_step))


def _open(run: Run, live: dict[Path, ShownRun]) -> _Followed:
    if run.folder in live:
        return _Followed(run, live[run.folder], None)
    task = find_task(Config.read(run.config).task or "")
    reader = HistoryReader(run.history)
    history, _ = reader.more()
    return _Followed(run, ShownRun(run.folder.name, task, history), reader)


def _look(runs: list[_Followed], known_files: list[Path]) -> _News:
    folder = runs[0].run.samples
    files = sample_files(folder)
    logged = [run.read_more() for run in runs]
    previewed = newest_samples(folder) if files != known_files else None
    return _News(logged, files, previewed)
