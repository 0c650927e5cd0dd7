"""The three views with their sliders, and a fourth place for the selected item's panel."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.interaction import InteractiveView, Tool
from mrigui.gui.widgets.basics import label
from mrigui.gui.widgets.layouts import column, holding, row
from mrigui.scans.geometry.sections import VIEWS
from mrigui.scans.measures.diameters import Line
from mrigui.scans.voxels import Array

_PANEL = "panel"


class _Weights(NamedTuple):
    """How a grid of two by two shares its space."""

    rows: tuple[int, int]
    columns: tuple[int, int]


_WEIGHTS_BY_CELL_COUNT = {
    1: _Weights(rows=(1, 0), columns=(1, 0)),
    2: _Weights(rows=(1, 0), columns=(3, 2)),
    4: _Weights(rows=(1, 1), columns=(1, 1)),
}


class Viewer(QWidget):
    """The middle of the main window."""

    def __init__(self, scene: Scene, panel: QWidget) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self.views = {name: InteractiveView(scene, name) for name in VIEWS}
        self.sliders = {name: QSlider(Qt.Orientation.Horizontal) for name in VIEWS}
        self._cells = {name: holding(column(self.views[name], self.sliders[name], spacing=0)) for name in VIEWS}
        self._cells[_PANEL] = panel
        self._cells_on_show: list[str] = []
        for name, view in self.views.items():
            self.sliders[name].setAccessibleName(f"{name} slice")
            self.sliders[name].valueChanged.connect(view.go_to_slice)
            view.sliced.connect(partial(_show_index, self.sliders[name]))
            view.double_clicked.connect(partial(self.toggle_maximised, name))

        self.frames = QSlider(Qt.Orientation.Horizontal)
        self.frames.valueChanged.connect(self._workspace.show_frame)
        self._frame_label = label(role="muted")
        self._frame_label.setMinimumWidth(110)
        self._frame_row = holding(row(self._frame_label, self.frames, margin=6))

        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        layout = column(self._grid, self._frame_row, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)

        scene.moved.connect(self._on_move)
        scene.moved_lately.connect(self._catch_up)
        scene.rearranged.connect(self._arrange)
        scene.rearranged.connect(self._show_frames)
        scene.redrawn.connect(self._show_frames)
        self._arrange()

    @property
    def under_mouse(self) -> Array | None:
        """The world position under the mouse, if that is over a view."""
        positions = (view.under_mouse for view in self.views.values())
        return next((position for position in positions if position is not None), None)

    @property
    def maximised(self) -> str | None:
        name = self._workspace.layout.maximised
        return name if name in VIEWS else None

    def set_tool(self, tool: Tool) -> None:
        for view in self.views.values():
            view.tool = tool

    def fit(self) -> None:
        for view in self.views.values():
            view.fit()

    def show_diameter(self, line: Line) -> None:
        """Go to a line in an axial slice, and lay the axial view's ruler on it."""
        ruler = (tuple(line.start.tolist()), tuple(line.end.tolist()))
        self._workspace.move_to(line.middle)
        self._workspace.set_framing("axial", replace(self.views["axial"].framing, ruler=ruler))

    def toggle_maximised(self, name: str | None = None) -> None:
        """Maximise a view, by default the one that has the focus, or show all again."""
        focused = next((name for name, view in self.views.items() if view.hasFocus()), VIEWS[0])
        self.maximise(None if self.maximised else name or focused)

    def maximise(self, name: str | None) -> None:
        self._workspace.set_layout(replace(self._workspace.layout, maximised=name or None))

    def picture(self) -> QImage:
        """The views on show, side by side, with their annotations and no patient's name."""
        shots = [view.grab().toImage() for name, view in self.views.items() if name in self._cells_on_show]
        width = sum(shot.width() for shot in shots)
        sheet = QImage(width, max(shot.height() for shot in shots), QImage.Format.Format_RGB32)
        sheet.fill(0)
        left = 0
        with QPainter(sheet) as painter:
            for shot in shots:
                shot.setDevicePixelRatio(1)
                painter.drawImage(left, 0, shot)
                left += shot.width()
        return sheet

    def _on_move(self) -> None:
        for view in self.views.values():
            view.on_move()

    def _catch_up(self) -> None:
        for view in self.views.values():
            view.catch_up()

    def _arrange(self) -> None:
        """Show the cells that the layout asks for. A single slice has only one view worth its space."""
        flat_view = next((name for name, view in self.views.items() if view.cut and view.cut.count[2] == 1), None)
        if self.maximised:
            cells = [flat_view or self.maximised]
        else:
            cells = [flat_view, _PANEL] if flat_view else [*VIEWS, _PANEL]
        for slider in self.sliders.values():
            slider.setVisible(not flat_view)
        if cells == self._cells_on_show:
            return
        self._cells_on_show = cells
        for name, cell in self._cells.items():
            place = cells.index(name) if name in cells else 0
            self._grid.addWidget(cell, *divmod(place, 2))
            cell.setVisible(name in cells)
        weights = _WEIGHTS_BY_CELL_COUNT[len(cells)]
        for line in range(2):
            self._grid.setRowStretch(line, weights.rows[line])
            self._grid.setColumnStretch(line, weights.columns[line])

    def _show_frames(self) -> None:
        patient = self._workspace.patient
        count = patient.frames if patient else 1
        self._frame_row.setVisible(count > 1)
        if patient:
            _show_index(self.frames, patient.display.frame, count)
            word = "Step" if any(item.volume.steps == count for item in patient.drawn) else "Frame"
            self._frame_label.setText(f"{word} {patient.display.frame + 1}/{count}")


def _show_index(slider: QSlider, index: int, count: int) -> None:
    with QSignalBlocker(slider):
        slider.setMaximum(count - 1)
        slider.setValue(index)
