"""The panel of an image: its histogram, with the window as a band that can be dragged."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QLineEdit, QWidget

from mrigui.gui.viewer.layers import Layer, Look
from mrigui.gui.viewer.readout import number
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import button, heading, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.intensity import finite_sample

_BINS = 128
_SAMPLE = 150_000


class ImagePanel(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._counted: object = None
        self._plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
        self._plot.setAcceptDrops(False)
        self._plot.hideAxis("left")
        self._plot.hideButtons()
        self._plot.setMouseEnabled(x=True, y=False)
        self._bars = self._plot.plot(stepMode="center", fillLevel=0, brush=theme.FAINT, pen=None)
        self.band = pg.LinearRegionItem(brush=theme.ACCENT + "18", hoverBrush=theme.ACCENT + "30", pen=theme.ACCENT)
        self._plot.addItem(self.band, ignoreBounds=True)
        self.width_box, self.level_box = QLineEdit(), QLineEdit()
        for box in (self.width_box, self.level_box):
            box.setMaximumWidth(70)
            box.editingFinished.connect(self._typed)
        numbers = (label("W", "muted"), self.width_box, label("L", "muted"), self.level_box)
        self.setLayout(
            column(row(heading("Window"), STRETCH, *numbers, button("Auto", self.reset)), self._plot, margin=8)
        )
        self.band.sigRegionChanged.connect(self._dragged)
        scene.rearranged.connect(self._refresh)
        scene.changed.connect(self._refresh)

    @property
    def _layer(self) -> Layer | None:
        layer = self._scene.study.windowed if self._scene.study else None
        return layer.source if layer and layer.source and layer.source.look is layer.look else layer

    def reset(self) -> None:
        if layer := self._layer:
            look = Look.of(layer.volume)
            self._scene.set_window(layer, look.low, look.high)

    def _dragged(self) -> None:
        if self._layer:
            self._scene.set_window(self._layer, *self.band.getRegion())

    def _typed(self) -> None:
        if not (self.width_box.isModified() or self.level_box.isModified()):
            return  # the boxes only lost the focus, and their numbers are rounded
        try:
            width, level = (float(box.text()) for box in (self.width_box, self.level_box))
        except ValueError:
            width = level = np.nan
        if self._layer and width > 0 and np.isfinite([width, level]).all():
            scale = self._layer.shown_per_stored
            self._scene.set_window(self._layer, (level - width / 2) / scale, (level + width / 2) / scale)
        self._refresh()

    def _refresh(self) -> None:
        study, layer = self._scene.study, self._layer
        if not study or not layer:
            self._counted = None
            return
        with QSignalBlocker(self.band):
            self.band.setRegion((layer.look.low, layer.look.high))
        self.width_box.setText(number(layer.shown_per_stored * layer.look.width))
        self.level_box.setText(number(layer.shown_per_stored * layer.look.level))
        self._plot.getAxis("bottom").setScale(layer.shown_per_stored)
        if (state := (layer, layer.complete, study.frame)) != self._counted:
            self._counted = state
            sample = finite_sample(layer.volume.frame(study.frame), _SAMPLE)
            low, high = np.percentile(sample, (0.01, 99.95)) if sample.size else (0, 1)
            edges = np.linspace(min(low, layer.look.low), max(high, layer.look.high), _BINS + 1, dtype=float)
            if layer.volume.voxels.dtype.kind in "iu":  # bins that split the integers unevenly would draw a comb
                edges = (
                    np.floor(edges[0]) - 0.5 + np.ceil(edges[1] - edges[0]) * np.arange(min(_BINS, np.ptp(edges)) + 2)
                )
            counts = np.sqrt(np.histogram(sample, edges)[0])
            self._bars.setData(edges, np.minimum(counts, 1.3 * np.percentile(counts, 96) or counts.max()))
            self._plot.autoRange(padding=0.03)
