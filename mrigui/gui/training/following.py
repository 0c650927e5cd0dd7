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

# By polling, since a network file system tells of no changes.
_POLL_MILLISECONDS = 2000


@dataclass
class _Followed:
    run: Run
    shown: ShownRun
    reader: HistoryReader | None
    """None for the run that this window trains, whose events come directly."""


class Following(QObject):
    advanced = Signal(str, int)
    """A run's name, and the step that it has reached since the last look."""

    def __init__(self, parent: QObject, monitor: Monitor, messages: MessageBar) -> None:
        super().__init__(parent)
        self._monitor, self._messages = monitor, messages
        self._followed: list[_Followed] = []
        self._samples: list[Path] = []
        self._job: Worker | None = None
        self._timer = QTimer(self, singleShot=True, interval=_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)

    def stop(self) -> None:
        self._timer.stop()
        if self._job:
            self._job.abandon()

    def show(self, runs: list[Run], live: dict[Path, ShownRun]) -> None:
        def reopened(run: Run) -> _Followed:
            if run.folder in live:
                return _Followed(run, live[run.folder], None)
            task, reader = find_task(Config.read(run.config).task or ""), HistoryReader(run.history)
            return _Followed(run, ShownRun(run.folder.name, task, reader.more()[0]), reader)

        def work(*_: object) -> tuple[list[_Followed], list[Path], Previewed | None]:
            return list(map(reopened, runs)), sample_files(runs[0].samples), newest_samples(runs[0].samples)

        def done(found: tuple[list[_Followed], list[Path], Previewed | None]) -> None:
            self._followed, self._samples, previewed = found
            self._monitor.show_runs([each.shown for each in self._followed], previewed)
            self._timer.start()

        self.stop()
        self._job = Worker(self, work, done, self._messages.show_error)

    def _poll(self) -> None:
        followed, known = self._followed, self._samples

        def work(*_: object) -> tuple[list[tuple[History, bool]], list[Path], Previewed | None]:
            samples = sample_files(folder := followed[0].run.samples)
            news = [each.reader.more() if each.reader else ({}, False) for each in followed]
            return news, samples, newest_samples(folder) if samples != known else None

        if self._monitor.isVisible():
            self._job = Worker(self, work, self._take, self._messages.show_error)
        else:
            self._timer.start()

    def _take(self, found: tuple[list[tuple[History, bool]], list[Path], Previewed | None]) -> None:
        news, self._samples, previewed = found
        for each, (points, anew) in zip(self._followed, news, strict=True):
            if anew:
                each.shown.history = {}
            for name, curve in points.items():
                each.shown.history.setdefault(name, Curve()).extend(curve.steps, curve.values)
            if points:
                self.advanced.emit(each.shown.name, int(max(curve.steps[-1] for curve in points.values())))
        if any(anew for _, anew in news):
            self._monitor.graphs.show_runs([each.shown for each in self._followed])
        self._monitor.graphs.redraw()
        if previewed:
            self._monitor.show_preview(previewed)
        self._timer.start()
