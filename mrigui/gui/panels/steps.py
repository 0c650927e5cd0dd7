"""The panel of a sequence of steps: going through them, and a legend of what was done in each."""

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QSpinBox, QTreeWidgetItem, QWidget

from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets.basics import fit_columns, heading, label, swatch, table
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.labels import label_colour
from mrigui.scans.volume import Kind


class StepsPanel(QWidget):
    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._counted: object = None
        self.step, self.legend = QSpinBox(minimum=1), table("Action", "Share of the pixels")
        self.step.valueChanged.connect(self._go_to)
        self.setLayout(
            column(row(heading("Actions"), STRETCH, label("Step", "muted"), self.step), self.legend, margin=8)
        )
        for signal in (scene.rearranged, scene.changed):
            signal.connect(self._refresh)

    @property
    def _layer(self) -> Layer | None:
        study = self._scene.study
        return study.selected if study and study.selected.volume.kind is Kind.STEPS else None

    def _go_to(self, step: int) -> None:
        if (study := self._scene.study) and (layer := self._layer):
            self._scene.show_frame(study.frame - study.frame % layer.volume.steps + step - 1)

    def _refresh(self) -> None:
        study, layer = self._scene.study, self._layer
        if (state := study and layer and (layer, layer.revision, study.frame)) == self._counted:
            return
        self._counted = state
        if not study or not layer:
            return
        volume = layer.volume
        with QSignalBlocker(self.step):
            self.step.setMaximum(volume.steps)
            self.step.setSuffix(f" of {volume.steps}")
            self.step.setValue(study.frame % volume.steps + 1)
        actions = volume.frame(study.frame)
        counts = np.bincount(actions.ravel(), minlength=max(volume.labels, default=0) + 1)
        self.legend.clear()
        for value, name in volume.labels.items():
            item = QTreeWidgetItem(self.legend, [name, f"{counts[value] / actions.size:.1%}"])
            item.setIcon(0, swatch(label_colour(value)))
        fit_columns(self.legend)
