"""The bar under the views: the viewports' plane, the frame, and the button that folds the panel away."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QPushButton, QSlider, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, holding, row
from mrigui.scans.geometry.sections import VIEWS


class ViewBar(QWidget):
    """Shows only the controls that apply to what is on show."""

    def __init__(self, scene: Scene, fold: QPushButton) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self.planes = {name: button(name.capitalize(), partial(self._cut_in, name), role="flat") for name in VIEWS}
        for plane_button in self.planes.values():
            plane_button.setCheckable(True)
            plane_button.setToolTip("For all viewports. V turns just the active one.")
        self._plane_row = holding(row(*self.planes.values(), spacing=2))
        self.frames = QSlider(Qt.Orientation.Horizontal)
        self.frames.valueChanged.connect(self._workspace.show_frame)
        self._frame_label = label(role="muted")
        self._frame_label.setMinimumWidth(90)
        self._frame_row = holding(row(self._frame_label, self.frames))
        layout = row(self._plane_row, self._frame_row, STRETCH, fold, margin=3, spacing=12)
        layout.setStretch(1, 100)
        self.setLayout(layout)
        scene.rearranged.connect(self._refresh)
        scene.redrawn.connect(self._show_frames)

    def _cut_in(self, plane: str) -> None:
        self._workspace.set_plane(plane)

    def _refresh(self) -> None:
        patient = self._workspace.patient
        planes = {viewport.plane for viewport in patient.viewports} if patient else set()
        self._plane_row.setVisible(bool(planes))
        for name, plane_button in self.planes.items():
            plane_button.setChecked(planes == {name})
        self._show_frames()

    def _show_frames(self) -> None:
        patient = self._workspace.patient
        count = patient.frames if patient else 1
        self._frame_row.setVisible(count > 1)
        if patient:
            show_index(self.frames, patient.display.frame, count)
            word = "Step" if any(item.volume.steps == count for item in patient.drawn) else "Frame"
            self._frame_label.setText(f"{word} {patient.display.frame + 1}/{count}")


def show_index(slider: QSlider, index: int, count: int) -> None:
    """Move a slider without its saying so."""
    with QSignalBlocker(slider):
        slider.setMaximum(count - 1)
        slider.setValue(index)
