"""The panel of a sequence of steps: going through them, and a legend of what was done in each."""

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QSpinBox, QTreeWidgetItem, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import fit_columns, heading, label, swatch, table
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.labels import label_colour
from mrigui.scans.volume import Kind, Volume


class StepsPanel(QWidget):
    """Shows how often each action was taken in the step on show."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._counted_for: object = None
        self.step = QSpinBox(minimum=1)
        self.step.valueChanged.connect(self._go_to)
        self.legend = table("Action", "Share of the pixels")
        top = row(heading("Actions"), STRETCH, label("Step", "muted"), self.step)
        self.setLayout(column(top, self.legend, margin=8))
        scene.rearranged.connect(self._refresh)
        scene.redrawn.connect(self._refresh)

    def _go_to(self, step: int) -> None:
        if patient := self._scene.patient:
            frame = patient.display.frame
            first_frame = frame - frame % patient.selected.volume.steps
            self._scene.workspace.show_frame(first_frame + step - 1)

    def _refresh(self) -> None:
        patient = self._scene.patient
        if not patient or patient.selected.volume.kind is not Kind.STEPS:
            return
        state = (patient.selected.revision, patient.display.frame)
        if state != self._counted_for:
            self._counted_for = state
            self._show_step(patient.selected.volume, patient.display.frame)

    def _show_step(self, volume: Volume, frame: int) -> None:
        with QSignalBlocker(self.step):
            self.step.setMaximum(volume.steps)
            self.step.setSuffix(f" of {volume.steps}")
            self.step.setValue(frame % volume.steps + 1)
        actions = volume.frame(frame)
        counts = np.bincount(actions.ravel(), minlength=max(volume.labels, default=0) + 1)
        self.legend.clear()
        for value, name in volume.labels.items():
            line = QTreeWidgetItem(self.legend, [name, f"{counts[value] / actions.size:.1%}"])
            line.setIcon(0, swatch(label_colour(value)))
        fit_columns(self.legend)
