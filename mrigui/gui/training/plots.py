"""The monitor's graphs. Each shows one family of curves, of one run or of several overlaid."""

import html
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPoint, Qt, QTimer
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent
from PySide6.QtWidgets import QGridLayout, QLabel, QSizePolicy, QToolTip, QWidget

from mrigui.engine.task import AnyTask
from mrigui.engine.training.history import BEST, RATE, Curve, History
from mrigui.gui.training.thinning import Thinned, smoothed, thin
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.layouts import column as stacked

_LOSS = "loss"
_TOTAL_LOSS = "loss/total"
_VALIDATION = "validation/"
# Between the drawing of one graph and the next.
_PAUSE_MILLISECONDS = 20
# After the user has moved in the viewer, graphs wait this long; but one is drawn at least every longest yield.
_QUIET_SECONDS = 0.4
_LONGEST_YIELD_SECONDS = 10.0
# A validation curve of up to this many points has a dot on each.
_MARKED_POINTS = 60
_LONGEST_LEGEND = 12
_FEWEST_STEPS_IN_VIEW = 4
_GOLDEN_RATIO = 0.618034
_MOST_GRAPHS_IN_TWO_COLUMNS = 4
# As the two hexadecimal digits that follow a colour.
_SPREAD_OPACITY = "38"


@dataclass(eq=False)
class ShownRun:
    """A run as the monitor knows it: its name, its task, and the curves that it has logged so far."""

    name: str
    task: AnyTask
    history: History = field(default_factory=dict)


class LineKey(NamedTuple):
    """Which line of a graph is meant."""

    run: int
    """The run's place among those on show."""
    curve: str


class Line(NamedTuple):
    """The two items that draw one curve."""

    spread: pg.PlotDataItem
    """A faint band between the lowest and the highest values."""
    mean: pg.PlotDataItem


class CaptionedCurve(NamedTuple):
    """A curve, with what the legend calls it."""

    caption: str
    curve: Curve


def family_of(curve: str) -> str:
    """Name the graph that a curve belongs in.

    `loss/dice` and `validation/loss` share a graph, as do `train/psnr` and `validation/psnr`.
    """
    parts = curve.split("/")
    return parts[1] if parts[0] in ("train", "validation") else parts[0]


def _colour_of(number: int) -> str:
    """The colour of a graph's line. After the theme's colours come further hues, so that none repeats."""
    if number < len(theme.CURVES):
        return theme.CURVES[number]
    return QColor.fromHsvF(number * _GOLDEN_RATIO % 1, 0.75, 0.85).name()


def legend_entry(number: int, caption: str) -> str:
    """A caption in the colour of a line, as HTML."""
    unbroken = html.escape(caption).replace(" ", "&nbsp;")
    return f"<span style='color: {_colour_of(number)}'>━&nbsp;{unbroken}</span>"


class _StepAxis(pg.AxisItem):  # type: ignore[misc]
    """An axis that names only the steps that a run can have."""

    def tickStrings(self, values: list[float], *_: float) -> list[str]:
        return [f"{value:,.0f}" if value >= 0 and value == round(value) else "" for value in values]


class Graph(pg.PlotWidget):  # type: ignore[misc]
    """The plot of one family of curves, with a dashed line at the best step."""

    def __init__(self) -> None:
        super().__init__(enableMenu=False, axisItems={"bottom": _StepAxis("bottom")})
        self._overlays_runs = False
        self.lines: dict[LineKey, Line] = {}
        self._curves: Mapping[LineKey, CaptionedCurve] = {}
        self._drawn_state: object = None
        self.setAcceptDrops(False)
        self.showGrid(x=False, y=True, alpha=0.15)
        self.setMouseEnabled(x=True, y=False)
        self.setLimits(minXRange=_FEWEST_STEPS_IN_VIEW)
        self.getAxis("left").setWidth(52)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(theme.LINE)
            self.getAxis(side).setStyle(maxTextLevel=1)
        self.setLabel("bottom", "Step", **{"font-size": "8pt", "color": theme.MUTED})
        self.getAxis("bottom").enableAutoSIPrefix(False)
        self.best = pg.InfiniteLine(pen=pg.mkPen(theme.FAINT, style=Qt.PenStyle.DashLine))
        pg.InfLineLabel(self.best, "best", position=0.06, anchors=[(1, 0.5)] * 2, color=theme.MUTED)
        self.addItem(self.best, ignoreBounds=True)

    def begin(self, title: str, overlays_runs: bool) -> None:
        """Start anew, with no curves. Where it overlays runs, each has one colour, and its training loss is dashed."""
        for line in self.lines.values():
            self.removeItem(line.spread)
            self.removeItem(line.mean)
        self.lines = {}
        self._curves = {}
        self._drawn_state = None
        self._overlays_runs = overlays_runs
        self.setTitle(html.escape(title), size="9pt", color=theme.TEXT)
        self.setRange(xRange=(0, _FEWEST_STEPS_IN_VIEW), yRange=(0, 1))  # a single point would keep the old span
        self.enableAutoRange()

    def draw(self, curves: Mapping[LineKey, CaptionedCurve], smoothing: float, best: float | None) -> None:
        """Draw the curves and mark the `best` step, unless nothing has changed since the last time."""
        span = self._zoomed_span()
        lengths = [len(captioned.curve) for captioned in curves.values()]
        state = (lengths, smoothing, best, span)
        if state == self._drawn_state:
            return
        self._drawn_state = state
        for key, (_, curve) in curves.items():
            if key not in self.lines:
                self._add_line(key)
            self._set_points(key, thin(curve, *span), smoothing)
        self._curves = curves
        self.best.setVisible(best is not None)
        self.best.setValue(best or 0)

    def legend(self) -> str:
        """Each line's caption in its colour, as HTML. One line needs none, and very many are told apart by hovering."""
        if self._overlays_runs or not 1 < len(self.lines) <= _LONGEST_LEGEND:
            return ""
        return " &nbsp; ".join(self._coloured(key, self._curves[key].caption) for key in self.lines)

    def values_near(self, step: float) -> str:
        """Each curve's unsmoothed value at its point nearest to a step, as HTML."""
        rows = []
        for key, (caption, curve) in self._curves.items():
            nearest = np.abs(curve.steps - step).argmin()
            value = f"{curve.values[nearest]:.4g} at step {curve.steps[nearest]:,.0f}"
            rows.append(f"{self._coloured(key, caption)} {value}")
        return "<p style='white-space: pre'>" + "<br>".join(rows) + "</p>"

    def _coloured(self, key: LineKey, caption: str) -> str:
        return legend_entry(key.run if self._overlays_runs else list(self.lines).index(key), caption)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._show_values(event.position().toPoint())

    def viewportEvent(self, event: QEvent) -> bool:
        """Keep the values on show while the mouse rests. The scene has no tooltip there, and would hide them."""
        if isinstance(event, QHelpEvent):
            self._show_values(event.pos())
            return True
        return bool(super().viewportEvent(event))

    def _show_values(self, pixel: QPoint) -> None:
        place = self.mapToScene(pixel)
        view = self.getViewBox()
        is_over_curves = self._curves and view.sceneBoundingRect().contains(place)
        text = self.values_near(view.mapSceneToView(place).x()) if is_over_curves else ""
        QToolTip.showText(self.mapToGlobal(pixel), text, self)

    def _zoomed_span(self) -> tuple[float, ...]:
        """Give the first and last step in view, or nothing while the graph shows the whole run."""
        view = self.getViewBox()
        shows_all_steps, _ = view.autoRangeEnabled()
        return () if shows_all_steps else tuple(view.viewRange()[0])

    def _add_line(self, key: LineKey) -> None:
        colour = _colour_of(key.run if self._overlays_runs else len(self.lines))
        is_dashed = self._overlays_runs and key.curve.startswith(_LOSS)
        pen = pg.mkPen(colour, style=Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine)
        mean = pg.PlotDataItem(pen=pen, symbolSize=4, symbolPen=None, symbolBrush=colour, symbol=None, antialias=True)
        spread = pg.PlotDataItem(pen=colour + _SPREAD_OPACITY)
        self.lines[key] = Line(spread, mean)
        self.addItem(spread)
        self.addItem(mean)

    def _set_points(self, key: LineKey, points: Thinned, smoothing: float) -> None:
        """Give a line its points. Only what is measured on single batches is noisy: it is smoothed, over its spread."""
        line = self.lines[key]
        is_noisy = not key.curve.startswith((_VALIDATION, RATE))
        is_marked = key.curve.startswith(_VALIDATION) and len(points.steps) <= _MARKED_POINTS
        values = smoothed(points.mean, smoothing if is_noisy else 0.0)
        line.mean.setData(points.steps, values, symbol="o" if is_marked else None)
        if is_noisy:
            zigzag = np.column_stack([points.low, points.high]).ravel()
            line.spread.setData(np.repeat(points.steps, 2), zigzag)


class _Cell(QWidget):
    """A place in the grid. Making a graph takes longer than a frame, so it is made when it is first drawn, and kept."""

    def __init__(self) -> None:
        super().__init__()
        self.graph: Graph | None = None
        self.legend = label(wrap=True)
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.legend.setStyleSheet("font-size: 8pt")
        self._layout = stacked(self.legend, spacing=0)
        self.setLayout(self._layout)
        # What it holds has no say in its size, or each new graph would move all the others.
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def shown_graph(self, zoomed: Callable[[], None]) -> Graph:
        """Show its graph, which calls `zoomed` when the user changes its range."""
        if not self.graph:
            self.graph = Graph()
            self.graph.setSizePolicy(self.sizePolicy())
            self.graph.getViewBox().sigRangeChangedManually.connect(zoomed)
            self.graph.getPlotItem().autoBtn.clicked.connect(zoomed)
            self._layout.insertWidget(0, self.graph, stretch=1)
        self.graph.show()
        return self.graph

    def put_away(self) -> None:
        """Hide it, and what it showed."""
        for widget in (self, self.legend, self.graph):
            if widget:
                widget.hide()


class Graphs(QWidget):
    """A grid with one graph for each family of curves that the runs on show have logged."""

    def __init__(self) -> None:
        super().__init__()
        self.runs: list[ShownRun] = []
        self.graphs: dict[str, Graph] = {}
        self.legends: dict[str, QLabel] = {}
        """Each stands under its graph, where it covers no curve."""
        self._cells: dict[str, _Cell] = {}
        self._spare_cells: list[_Cell] = []
        self.smoothing = 0.6
        self.logarithmic = False
        self._stale_families: list[str] = []
        self._busy_until = 0.0
        self._drawn_at = 0.0
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._draw_next)

    def show_runs(self, runs: list[ShownRun]) -> None:
        """Replace the graphs with those of these runs. The first run's best step is marked."""
        for cell in self._cells.values():
            self._grid.removeWidget(cell)
            cell.put_away()
        self._spare_cells += reversed(self._cells.values())
        self.graphs.clear()
        self.legends.clear()
        self._cells.clear()
        for row in range(self._grid.rowCount()):
            self._grid.setRowStretch(row, 0)
        self.runs = runs
        self._stale_families = []
        self.redraw()

    def redraw(self) -> None:
        """Have every graph drawn again soon.

        They are drawn one at a time, so that no frame of the viewer waits for all of them.
        """
        families = self._families()
        if any(family not in self._cells for family in families):
            self._arrange(families)
        self._stale_families += [family for family in families if family not in self._stale_families]
        if not self._timer.isActive():
            self._timer.start(0)

    def give_way(self) -> None:
        """Put off drawing for a moment, because the user is moving through a scan.

        Each graph can cost the viewer a frame, so meanwhile one is drawn only now and then.
        """
        self._busy_until = time.monotonic() + _QUIET_SECONDS

    def showEvent(self, _event: object) -> None:
        self.redraw()

    def _families(self) -> list[str]:
        """List the families of the runs' curves, with the loss first and the learning rate last."""
        names = [name for run in self.runs for name in run.history if name != BEST and self._is_drawn(run, name)]
        families = dict.fromkeys(family_of(name) for name in names)
        return sorted(families, key=lambda family: (family != _LOSS, family == RATE))

    def _arrange(self, families: list[str]) -> None:
        """Put the graphs in the grid. Where one cell would be left over, the first graph, the loss, takes two."""
        columns = 2 if len(families) <= _MOST_GRAPHS_IN_TWO_COLUMNS else 3
        first_is_wide = len(families) % columns == columns - 1
        self._grid.setColumnStretch(2, 0)
        cell = 0
        for family in families:
            if family not in self._cells:
                self._cells[family] = self._spare_cells.pop() if self._spare_cells else _Cell()
            width = 2 if cell == 0 and first_is_wide else 1
            row, column = divmod(cell, columns)
            self._grid.addWidget(self._cells[family], row, column, 1, width)
            self._cells[family].show()
            self._grid.setColumnStretch(column, 1)
            self._grid.setRowStretch(row, 1)
            cell += width
        self._grid.setColumnStretch(1, 1)

    def _begin_graph(self, family: str) -> None:
        cell = self._cells[family]
        self.graphs[family] = cell.shown_graph(self.redraw)
        self.graphs[family].begin(self._title_of(family), overlays_runs=len(self.runs) > 1)
        self.legends[family] = cell.legend

    def _title_of(self, family: str) -> str:
        if family == RATE:
            return "Learning rate"
        metric = self.runs[0].task.metric(family)
        return f"{metric.title} ({metric.unit})" if metric.unit else metric.title

    def _draw_next(self) -> None:
        if not self._stale_families or not self.isVisible():
            return
        now = time.monotonic()
        if now < min(self._busy_until, self._drawn_at + _LONGEST_YIELD_SECONDS):
            self._timer.start(round(1000 * _QUIET_SECONDS))
            return
        self._drawn_at = now
        self._draw(self._stale_families.pop(0))
        self._timer.start(_PAUSE_MILLISECONDS)

    def _draw(self, family: str) -> None:
        if family not in self.graphs:
            self._begin_graph(family)
        graph = self.graphs[family]
        logarithmic = self.logarithmic and family in (_LOSS, RATE)
        if graph.getAxis("left").logMode != logarithmic:
            graph.setLogMode(y=logarithmic)
        best = self.runs[0].history.get(BEST)
        best_step = best.steps[-1] if best and family != RATE else None
        graph.draw(self._curves_of(family), self.smoothing, best_step)
        self.legends[family].setText(graph.legend())
        self.legends[family].setVisible(bool(graph.legend()))

    def _curves_of(self, family: str) -> dict[LineKey, CaptionedCurve]:
        curves = {}
        for number, run in enumerate(self.runs):
            for name, curve in run.history.items():
                if family_of(name) == family and self._is_drawn(run, name):
                    curves[LineKey(number, name)] = CaptionedCurve(self._caption(run, name), curve)
        return curves

    def _is_drawn(self, run: ShownRun, name: str) -> bool:
        return len(self.runs) == 1 or not _is_detail(name, run.history)

    def _caption(self, run: ShownRun, name: str) -> str:
        words = _telling_words(name)
        return " ".join([run.name, *words] if len(self.runs) > 1 else words)


def _is_detail(curve: str, history: History) -> bool:
    """Whether a curve is one part of another, which would only crowd a graph of several runs."""
    if curve.startswith(f"{_LOSS}/"):
        return curve != _TOTAL_LOSS and _TOTAL_LOSS in history
    return curve.startswith("train/") or curve.count("/") > 1


def _telling_words(curve: str) -> list[str]:
    """Pick the words of a curve's name that tell it from the others in its graph.

    `loss/dice` gives "dice", `validation/psnr` gives "validation", and `validation/dice/liver` gives "liver".
    """
    kind, *rest = curve.split("/")
    if kind == _LOSS or not rest:
        return rest
    return rest[1:] or [kind]
