"""The three views with their sliders, and a fourth place for the selected layer's panel."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from mrigui.gui.viewer.interaction import InteractiveView, Tool
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.layouts import column, holding, row
from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.voxels import Array

_STRETCHES = {1: ((1, 1), (0, 0)), 2: ((1, 3), (0, 2)), 4: ((1, 1), (1, 1))}
"""By the number of cells on show: for the grid's first and second line, the weights of its row and its column."""


class Viewer(QWidget):
    def __init__(self, scene: Scene, panel: QWidget) -> None:
        super().__init__()
        self._scene = scene
        self.views = {name: InteractiveView(scene, name) for name in VIEWS}
        self.sliders = {name: QSlider(Qt.Orientation.Horizontal) for name in VIEWS}
        self.maximised: str | None = None
        self._shown, self._flat = list[str](), list[str]()
        self._cells = {name: holding(column(self.views[name], self.sliders[name], spacing=0)) for name in VIEWS}
        self._cells["panel"] = panel
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        for name, view in self.views.items():
            self.sliders[name].setAccessibleName(f"{name} slice")
            self.sliders[name].valueChanged.connect(view.go_to_slice)
            view.sliced.connect(partial(_show_index, self.sliders[name]))
            view.double_clicked.connect(partial(self.toggle_maximised, name))
        self.frames, self._frame_label = QSlider(Qt.Orientation.Horizontal), label(role="muted")
        self._frame_label.setMinimumWidth(110)
        self._frame_row = holding(row(self._frame_label, self.frames, margin=6))
        self.frames.valueChanged.connect(scene.show_frame)
        layout = column(self._grid, self._frame_row, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        scene.moved.connect(self._on_move)
        scene.moved_lately.connect(self._catch_up)
        scene.rearranged.connect(self._arrange)
        for signal in (scene.rearranged, scene.changed):
            signal.connect(self._count_frames)
        self.maximise(None)

    @property
    def under_mouse(self) -> Array | None:
        return next((world for view in self.views.values() if (world := view.under_mouse) is not None), None)

    def set_tool(self, tool: Tool) -> None:
        for view in self.views.values():
            view.tool = tool

    def fit(self) -> None:
        for view in self.views.values():
            view.fit()

    def toggle_maximised(self, name: str | None = None) -> None:
        """With no name: the view that has the focus."""
        focused = next((name for name, view in self.views.items() if view.hasFocus()), VIEWS[0])
        self.maximise(None if self.maximised else name or focused)

    def maximise(self, name: str | None) -> None:
        self.maximised = name if name in VIEWS else None
        self._arrange()

    def _on_move(self) -> None:
        for view in self.views.values():
            view.on_move()

    def _catch_up(self) -> None:
        for view in self.views.values():
            view.catch_up()

    def _arrange(self) -> None:
        """A single slice has only one view worth its space."""
        flat = [name for name, view in self.views.items() if view.cut and view.cut.count[2] == 1][:1]
        shown = (flat or [self.maximised]) if self.maximised else [*(flat or VIEWS), "panel"]
        if (shown, flat) == (self._shown, self._flat):
            return
        self._shown, self._flat = shown, flat
        for name, cell in self._cells.items():
            self._grid.addWidget(cell, *divmod(shown.index(name) if name in shown else 0, 2))
            cell.setVisible(name in shown)
        for slider in self.sliders.values():
            slider.setVisible(not flat)
        for line, (height, width) in enumerate(_STRETCHES[len(shown)]):
            self._grid.setRowStretch(line, height)
            self._grid.setColumnStretch(line, width)

    def picture(self) -> QImage:
        """The views on show, side by side, with their annotations and no patient's name."""
        shots = [view.grab().toImage() for name, view in self.views.items() if name in self._shown]
        sheet = QImage(sum(s.width() for s in shots), max(s.height() for s in shots), QImage.Format.Format_RGB32)
        sheet.fill(0)
        with QPainter(sheet) as painter:
            for index, shot in enumerate(shots):
                shot.setDevicePixelRatio(1)
                painter.drawImage(sum(before.width() for before in shots[:index]), 0, shot)
        return sheet

    def _count_frames(self) -> None:
        study = self._scene.study
        count = max((layer.volume.frames for layer in study.drawn), default=1) if study else 1
        self._frame_row.setVisible(count > 1)
        if study:
            _show_index(self.frames, study.frame, count)
            study.frame = self.frames.value()
            word = "Step" if any(layer.volume.steps == count for layer in study.drawn) else "Frame"
            self._frame_label.setText(f"{word} {study.frame + 1}/{count}")


def _show_index(slider: QSlider, index: int, count: int) -> None:
    with QSignalBlocker(slider):
        slider.setMaximum(count - 1)
        slider.setValue(index)
