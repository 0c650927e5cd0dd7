"""The measured points and the fitted curve of the voxel under the mouse, or else under the crosshair."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from mrigui.gui.viewer.readout import number
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.layouts import column
from mrigui.scans.voxels import Array


class VoxelPage(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene, self.values = scene, label()
        self._plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
        self._plot.setAcceptDrops(False)
        self._plot.hideButtons()
        self._plot.setMouseEnabled(x=False, y=False)
        self.fitted = self._plot.plot(pen=theme.ACCENT, connect="finite", antialias=True)
        self.points = self._plot.plot(pen=None, symbol="o", symbolSize=6, symbolPen=None, symbolBrush=theme.WARNING)
        self.setLayout(column(self.values, self._plot, margin=8))
        scene.rearranged.connect(self.show_place)

    def show_place(self, world: Array | None = None) -> None:
        study = self._scene.study
        if not study or not (maps := study.selected.maps):
            return
        grid = maps.series.grid
        index = np.floor(grid.to_index(study.position if world is None else world) + 0.5).astype(int)
        place = tuple(np.clip(index, 0, np.subtract(grid.shape, 1)))
        curves, found = maps.curves(place), {name: float(values[place]) for name, values in maps.values.items()}
        texts = (
            f"{name} {1000 * value:.0f} ms" if name[0] == "T" else f"{name} {number(value)}"
            for name, value in found.items()
        )
        self.values.setText("    ".join(texts) if found["PD"] else "Air, which is not mapped")
        self.points.setData(*(each[np.isfinite(curves.measured[1])] for each in curves.measured))
        gapped = [np.pad(np.array(curve), ((0, 0), (0, 1)), constant_values=np.nan) for curve in curves.fitted]
        self.fitted.setData(*np.hstack([np.empty((2, 0)), *gapped]))
        self._plot.setLabel("bottom", curves.axis_title)
