"""The monitor's graphs: one a family of curves, for one run or several overlaid."""

import html
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QWidget

from mrigui.engine.task import AnyTask
from mrigui.engine.training.history import BEST, RATE, Curve, History
from mrigui.gui.training.thinning import smoothed, thin
from mrigui.gui.widgets import theme

_PAUSE_MILLISECONDS = 20
_QUIET_SECONDS, _LONGEST_YIELD_SECONDS = 0.4, 10.0
_MARKED_POINTS = 60
_LONGEST_LEGEND, _LEGEND_ROWS = 12, 4


@dataclass(eq=False)
class ShownRun:
    name: str
    task: AnyTask
    history: History = field(default_factory=dict)


def family_of(curve: str) -> str:
    """`loss/dice` and `validation/loss` share a graph, as do `train/psnr` and `validation/psnr`."""
    parts = curve.split("/")
    return parts[1] if parts[0] in ("train", "validation") else parts[0]


class Graph(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, title: str) -> None:
        super().__init__(enableMenu=False)
        self.lines: dict[tuple[int, str], tuple[pg.PlotDataItem, pg.PlotDataItem]] = {}
        self._state: object = None
        self.setAcceptDrops(False)
        self.setTitle(html.escape(title), size="9pt", color=theme.TEXT)
        self.showGrid(x=False, y=True, alpha=0.15)
        self.setMouseEnabled(x=True, y=False)
        self.getAxis("left").setWidth(52)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(theme.LINE)
            self.getAxis(side).setStyle(maxTextLevel=1)
        self._legend = self.addLegend(offset=(-4, 1), labelTextSize="8pt", verSpacing=-7, brush=theme.FIELD + "b0")
        self.best = pg.InfiniteLine(pen=pg.mkPen(theme.FAINT, style=Qt.PenStyle.DashLine))
        pg.InfLineLabel(self.best, "best", position=0.06, anchors=[(1, 0.5)] * 2, color=theme.MUTED)
        self.addItem(self.best, ignoreBounds=True)

    def draw(self, curves: Mapping[tuple[int, str], tuple[str, Curve]], smoothing: float, best: float | None) -> None:
        """`curves` holds each line's caption and points, by run and name."""
        following = self.getViewBox().autoRangeEnabled()[0]
        span = () if following else self.getViewBox().viewRange()[0]
        state = [len(curve) for _, curve in curves.values()], smoothing, best, tuple(span)
        if state == self._state:
            return
        self._state = state
        for key, (caption, curve) in curves.items():
            if key not in self.lines:
                self._add_line(key, caption)
            (spread, line), points = self.lines[key], thin(curve, *span)
            noisy = not key[1].startswith(("validation/", RATE))
            marked = key[1].startswith("validation/") and len(points.steps) <= _MARKED_POINTS
            line.setData(points.steps, smoothed(points.mean, smoothing * noisy), symbol="o" if marked else None)
            if noisy:
                spread.setData(np.repeat(points.steps, 2), np.column_stack([points.low, points.high]).ravel())
        self._legend.setVisible(1 < len(self.lines) <= _LONGEST_LEGEND)
        self.best.setVisible(best is not None)
        self.best.setValue(best or 0)

    def close(self) -> None:
        # The collector takes labels apart in any order, and a layout would ask half-freed ones for their size.
        self._legend.clear()
        super().close()

    def _add_line(self, key: tuple[int, str], caption: str) -> None:
        colour = theme.CURVES[len(self.lines) % len(theme.CURVES)]
        line = pg.PlotDataItem(
            pen=colour, symbolSize=4, symbolPen=None, symbolBrush=colour, symbol=None, antialias=True
        )
        self.lines[key] = pg.PlotDataItem(pen=colour + "38"), line
        for item in self.lines[key]:
            self.addItem(item)
        self._legend.addItem(line, html.escape(caption))
        self._legend.setColumnCount(-(-len(self.lines) // _LEGEND_ROWS))


class Graphs(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[ShownRun] = []
        self.graphs: dict[str, Graph] = {}
        self.smoothing, self.logarithmic = 0.6, False
        self._stale: list[str] = []
        self._busy_until = self._drawn_at = 0.0
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._draw_next)

    def show_runs(self, runs: list[ShownRun]) -> None:
        """The first run's best step is marked."""
        for graph in self.graphs.values():
            self._grid.removeWidget(graph)
            graph.close()
            graph.deleteLater()
        self.graphs.clear()
        for line in range(self._grid.rowCount()):
            self._grid.setRowStretch(line, 0)
        self.runs, self._stale = runs, []
        self.redraw()

    def redraw(self) -> None:
        """Soon, and one graph at a time, so that no frame of the viewer waits for all of them."""
        families = dict.fromkeys(family_of(name) for run in self.runs for name in run.history if name != BEST)
        if families.keys() - self.graphs.keys():
            self._arrange(sorted(families, key=lambda family: (family != "loss", family == RATE)))
        self._stale += [family for family in self.graphs if family not in self._stale]
        if not self._timer.isActive():
            self._timer.start(0)

    def give_way(self) -> None:
        """While the user moves through a scan, a graph is drawn only now and then: each can cost the viewer a frame."""
        self._busy_until = time.monotonic() + _QUIET_SECONDS

    def showEvent(self, _event: object) -> None:
        self.redraw()

    def _arrange(self, families: list[str]) -> None:
        columns = 2 if len(families) <= 4 else 3
        self._grid.setColumnStretch(2, 0)
        for place, family in enumerate(families):
            if family not in self.graphs:
                metric = self.runs[0].task.metric(family)
                title = "Learning rate" if family == RATE else metric.title + (metric.unit and f" ({metric.unit})")
                self.graphs[family] = Graph(title)
                self.graphs[family].getViewBox().sigRangeChangedManually.connect(self.redraw)
                self.graphs[family].getPlotItem().autoBtn.clicked.connect(self.redraw)
            # The loss gets any place that is left over.
            spare = int(len(families) % columns == columns - 1)
            line, across = divmod(place + spare * (place > 0), columns)
            self._grid.addWidget(self.graphs[family], line, across, 1, 1 + spare * (place == 0))
            self._grid.setColumnStretch(across, 1)
            self._grid.setRowStretch(line, 1)
        self._grid.setColumnStretch(1, 1)

    def _draw_next(self) -> None:
        if not self._stale or not self.isVisible():
            return
        if (now := time.monotonic()) < min(self._busy_until, self._drawn_at + _LONGEST_YIELD_SECONDS):
            self._timer.start(round(1000 * _QUIET_SECONDS))
            return
        family, self._drawn_at = self._stale.pop(0), now
        curves = {
            (number, name): (self._caption(run, name), curve)
            for number, run in enumerate(self.runs)
            for name, curve in run.history.items()
            if family_of(name) == family
        }
        graph, best = self.graphs[family], self.runs[0].history.get(BEST)
        logarithmic = self.logarithmic and family in ("loss", RATE)
        if graph.getAxis("left").logMode != logarithmic:
            graph.setLogMode(y=logarithmic)
        graph.draw(curves, self.smoothing, best.steps[-1] if best and family != RATE else None)
        self._timer.start(_PAUSE_MILLISECONDS)

    def _caption(self, run: ShownRun, name: str) -> str:
        kind, *rest = name.split("/")
        words = rest if kind == "loss" else (rest[1:] or [kind]) if rest else []
        return " ".join([run.name] * (len(self.runs) > 1) + words)
