"""The panel of a label map: its legend."""

import numpy as np
from PySide6.QtGui import QColor, QPixmap
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from mrigui.gui.viewer.colours import label_colour
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import column, fit_columns, heading, table
from mrigui.scans.intensity import finite_sample


class LabelsPanel(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self.table = table("Label", "Value")
        self.setLayout(column(heading("Labels"), self.table, margin=8))
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        self.table.clear()
        if self._scene.study and (layer := self._scene.study.selected).is_labels:
            names = layer.volume.labels
            for value in names or np.unique(finite_sample(layer.volume.voxels)).astype(int)[1:256].tolist():
                item, swatch = (
                    QTreeWidgetItem(self.table, [names.get(value, f"label {value}"), str(value)]),
                    QPixmap(12, 12),
                )
                swatch.fill(QColor(*label_colour(value)))
                item.setIcon(0, swatch)
            fit_columns(self.table)
