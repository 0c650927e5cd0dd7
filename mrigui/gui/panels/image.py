"""The panel of an image: its histogram, with the window as a band that can be dragged."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QLineEdit, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.readout import number
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import button, heading, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.intensity import finite_sample
from mrigui.scans.voxels import Array
from mrigui.workspace.display import Window

_BINS = 128
_SAMPLE_VOXELS = 150_000
_SHOWN_PERCENTILES = (0.01, 99.95)


class ImagePanel(QWidget):
    """Shows and sets the window of the item that a drag would change."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._counted_for: object = None
        self._plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
        self._plot.setAcceptDrops(False)
        self._plot.hideAxis("left")
        self._plot.hideButtons()
        self._plot.setMouseEnabled(x=True, y=False)
        self._bars = self._plot.plot(stepMode="center", fillLevel=0, brush=theme.FAINT, pen=None)
        self.band = pg.LinearRegionItem(brush=theme.ACCENT + "18", hoverBrush=theme.ACCENT + "30", pen=theme.ACCENT)
        self._plot.addItem(self.band, ignoreBounds=True)
        self.width_box = QLineEdit()
        self.level_box = QLineEdit()
        for box in (self.width_box, self.level_box):
            box.setMaximumWidth(70)
            box.editingFinished.connect(self._take_typed)
        numbers = (label("W", "muted"), self.width_box, label("L", "muted"), self.level_box)
        top = row(heading("Window"), STRETCH, *numbers, button("Auto", self.reset))
        self.setLayout(column(top, self._plot, margin=8))
        self.band.sigRegionChanged.connect(lambda: self._set_range(*self.band.getRegion()))
        scene.rearranged.connect(self._refresh)
        scene.redrawn.connect(self._refresh)

    def reset(self) -> None:
        """Go back to the automatic window."""
        if patient := self._scene.patient:
            automatic = Window.automatic(patient.windowed.volume)
            self._set_range(automatic.low, automatic.high)

    def _set_range(self, low: float, high: float) -> None:
        if patient := self._scene.patient:
            self._scene.workspace.set_window(patient.windowed, patient.window_of(patient.windowed).spanning(low, high))

    def _take_typed(self) -> None:
        patient = self._scene.patient
        # If the boxes only lost the focus, their rounded numbers must not replace the window.
        if not patient or not (self.width_box.isModified() or self.level_box.isModified()):
            return
        scale = patient.windowed.shown_per_stored
        width = _number_in(self.width_box) / scale
        level = _number_in(self.level_box) / scale
        if width > 0 and np.isfinite([width, level]).all():
            self._set_range(level - width / 2, level + width / 2)
        self._refresh()

    def _refresh(self) -> None:
        patient = self._scene.patient
        if not patient:
            return
        item = patient.windowed
        window = patient.window_of(item)
        with QSignalBlocker(self.band):
            self.band.setRegion((window.low, window.high))
        self.width_box.setText(number(item.shown_per_stored * window.width))
        self.level_box.setText(number(item.shown_per_stored * window.level))
        self._plot.getAxis("bottom").setScale(item.shown_per_stored)
        # An item that is still being filled in is counted once, and not at each tile.
        state = (item.revision if item.complete else item.id, patient.display.frame)
        if state != self._counted_for:
            self._counted_for = state
            self._show_histogram(item.volume.frame(patient.display.frame), window)

    def _show_histogram(self, voxels: Array, window: Window) -> None:
        sample = finite_sample(voxels, _SAMPLE_VOXELS)
        low, high = np.percentile(sample, _SHOWN_PERCENTILES) if sample.size else (0, 1)
        edges = np.linspace(min(low, window.low), max(high, window.high), _BINS + 1, dtype=float)
        if voxels.dtype.kind in "iu":
            # Bins that split the integers unevenly would draw a comb.
            bin_width = np.ceil(edges[1] - edges[0])
            edges = np.floor(edges[0]) - 0.5 + bin_width * np.arange(min(_BINS, np.ptp(edges)) + 2)
        heights = np.sqrt(np.histogram(sample, edges)[0])
        # The peak of the air is cut off, or tissue would hardly show.
        tallest = 1.3 * np.percentile(heights, 96) or heights.max()
        self._bars.setData(edges, np.minimum(heights, tallest))
        self._plot.autoRange(padding=0.03)


def _number_in(box: QLineEdit) -> float:
    """What is typed in a box, or NaN if that is no number."""
    try:
        return float(box.text())
    except ValueError:
        return np.nan
