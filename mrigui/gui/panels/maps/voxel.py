"""The measured points and the fitted curve of the voxel under the mouse, or else under the crosshair."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QWidget

from mrigui.engine.parameter_maps import Line
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.readout import number
from mrigui.gui.widgets import theme
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.layouts import column
from mrigui.scans.voxels import Array


class VoxelPage(QWidget):
    """Shows one voxel's values, and how well they explain its signal."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self.values = label()
        self._plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
        self._plot.setAcceptDrops(False)
        self._plot.hideButtons()
        self._plot.setMouseEnabled(x=False, y=False)
        self.fitted = self._plot.plot(pen=theme.ACCENT, connect="finite", antialias=True)
        self.points = self._plot.plot(pen=None, symbol="o", symbolSize=6, symbolPen=None, symbolBrush=theme.WARNING)
        self.setLayout(column(self.values, self._plot, margin=8))
        scene.rearranged.connect(self.show_place)

    def show_place(self, world: Array | None = None) -> None:
        """Show the voxel nearest to a world position, by default the crosshair's."""
        patient = self._scene.patient
        maps = patient.selected.maps if patient else None
        if not patient or not maps:
            return
        nearest = np.floor(maps.grid.to_index(patient.display.position if world is None else world) + 0.5)
        index = tuple(np.clip(nearest.astype(int), 0, np.subtract(maps.grid.shape, 1)))
        texts = [_value_text(title, value) for title, value in maps.values_at(index).items()]
        self.values.setText("    ".join(texts) or "Air, which is not mapped")
        curves = maps.curves(index)
        is_known = np.isfinite(curves.measured.y)
        self.points.setData(curves.measured.x[is_known], curves.measured.y[is_known])
        self.fitted.setData(*_joined(curves.fitted))
        self._plot.setLabel("bottom", curves.axis_title)


def _value_text(title: str, value: float) -> str:
    """`T1 800 ms` from the title `T1 (ms)`."""
    name, _, unit = title.removesuffix(")").partition(" (")
    return f"{name} {value:.0f} {unit}" if unit else f"{name} {number(value)}"


def _joined(lines: list[Line]) -> Line:
    """Several lines as one, with a NaN after each so that they are not connected."""
    x = [value for line in lines for value in (*line.x, np.nan)]
    y = [value for line in lines for value in (*line.y, np.nan)]
    return Line(np.array(x), np.array(y))
