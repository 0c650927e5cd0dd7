"""The middle of the main window: the three planes or the viewports, and the selected item's panel."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint, QRectF, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.viewer.interaction import InteractiveView, Tool
from mrigui.gui.viewer.view_bar import ViewBar, show_index
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import button
from mrigui.gui.widgets.layouts import column, holding
from mrigui.scans.geometry.sections import VIEWS, Plane, basis_of
from mrigui.scans.measures.diameters import Line
from mrigui.scans.measures.figures import Figure, Shape
from mrigui.workspace.display import ACTIVE_VIEWPORT, VIEWPORT_COUNTS
from mrigui.workspace.marks import Measurement
from mrigui.workspace.reading import marking

COLUMNS_BY_COUNT = {1: 1, 2: 2, 4: 2, 6: 3}
HISTOGRAM = "Histogram"
_LEAST_JUMP_MM = 12
"""The crosshair moves less than this from one slice to the next."""
_MOST_LINES = 3


class _Arrangement(NamedTuple):
    """How the grid is filled."""

    cells: dict[QWidget, tuple[int, int, int, int]]
    """The row and column of each widget, and how many of each it spans."""
    row_weights: tuple[int, ...]
    column_weights: tuple[int, ...]


class Viewer(QWidget):
    """Lays the views out. The panel's window title names it on the button that folds it."""

    def __init__(self, scene: Scene, panel: QWidget) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self._panel = panel
        self.views = {name: InteractiveView(scene, name) for name in VIEWS}
        """The three planes."""
        self.viewports = [InteractiveView(scene, place=place) for place in range(VIEWPORT_COUNTS[-1])]
        self.all_views = [*self.views.values(), *self.viewports]
        self._sliders = {view: self._slider_for(view) for view in self.all_views}
        self.sliders = {name: self._sliders[view] for name, view in self.views.items()}
        self._cells = {view: holding(column(view, self._sliders[view], spacing=0)) for view in self.all_views}
        self._arrangement: _Arrangement | None = None
        self._crosshair_was = np.zeros(3)
        self.fold = button("", self._toggle_panel, role="flat")
        self.bar = ViewBar(scene, self.fold)
        self.frames = self.bar.frames

        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        layout = column(self._grid, self.bar, spacing=0)
        layout.setStretch(0, 1)
        self.setLayout(layout)

        scene.moved.connect(self._on_move)
        scene.moved_lately.connect(self._catch_up)
        scene.rearranged.connect(self._arrange)
        self._arrange()

    def _slider_for(self, view: InteractiveView) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setAccessibleName(f"{view.name} slice" if view.place is None else f"slice of viewport {view.place + 1}")
        slider.valueChanged.connect(view.go_to_slice)
        view.sliced.connect(partial(show_index, slider))
        view.double_clicked.connect(partial(self.toggle_maximised, view))
        return slider

    @property
    def on_show(self) -> list[InteractiveView]:
        cells = self._arrangement.cells if self._arrangement else {}
        return [view for view in self.all_views if view.is_showing and self._cells[view] in cells]

    @property
    def hovered(self) -> InteractiveView | None:
        """The view that the mouse is over."""
        return next((view for view in self.all_views if view.under_mouse is not None), None)

    @property
    def current(self) -> InteractiveView | None:
        """The view that a command is meant for: the active viewport, or the one of the three planes with the focus."""
        views = self.on_show
        return min(views, key=lambda view: (not view.is_active, not view.hasFocus()), default=None)

    def view_at(self, on_screen: QPoint) -> InteractiveView | None:
        return next((view for view in self.on_show if view.rect().contains(view.mapFromGlobal(on_screen))), None)

    @property
    def maximised(self) -> str | None:
        """The one of the three planes that fills the space."""
        name = self._workspace.layout.maximised
        return name if name in VIEWS else None

    # Commands

    def set_tool(self, tool: Tool) -> None:
        for view in self.all_views:
            view.set_tool(tool)

    def fit(self) -> None:
        if self._workspace.patient:
            self._workspace.set_focus(None)

    def turn_active_viewport(self) -> None:
        """Show the next plane in the active viewport."""
        view = self.current
        if view and view.is_active:
            self._workspace.set_plane(VIEWS[(VIEWS.index(view.name) + 1) % len(VIEWS)], only_active=True)

    def mark_key_image(self) -> None:
        """Mark the view under the mouse, or else the current one."""
        if view := self.hovered or self.current:
            marking.add_key_image(self._workspace, view.patient, view.name, view.focus)

    def show_diameter(self, line: Line) -> None:
        """Go to a line in an axial slice of the labels on show, and lay a ruler on it."""
        labels = self._workspace.patient.editable if self._workspace.patient else None
        if labels:
            plane = Plane.of("axial", basis_of(labels.volume))
            figure = Figure.of(Shape.LENGTH, np.array([line.start, line.end]), plane)
            ruler = Measurement(name="", item=labels.id, figure=figure)
            marking.go_to_measurement(self._workspace, ruler)
            self._scene.show_ruler(ruler)

    def toggle_maximised(self, view: InteractiveView | None = None) -> None:
        """Maximise a view, by default the current one, or show all again."""
        view = view or self.current
        if view:
            name = view.name if view.place is None else ACTIVE_VIEWPORT
            is_maximised = self.maximised if view.place is None else self._workspace.layout.maximised == name
            self.maximise(None if is_maximised else name)

    def maximise(self, name: str | None) -> None:
        self._workspace.set_layout(replace(self._workspace.layout, maximised=name or None))

    def picture(self) -> QImage:
        """The views on show with their annotations, but no file's name and no date. The three planes are in a row."""
        views = self.on_show
        shots = [_anonymous_shot(view) for view in views]
        columns = COLUMNS_BY_COUNT.get(len(shots), len(shots))
        height = max(shot.height() for shot in shots)
        width = sum(shot.width() for shot in shots[:columns])
        sheet = QImage(width, height * (len(shots) // columns), QImage.Format.Format_RGB32)
        sheet.fill(0)
        with QPainter(sheet) as painter:
            for place, shot in enumerate(shots):
                line, in_line = divmod(place, columns)
                painter.drawImage(sum(each.width() for each in shots[:in_line]), line * height, shot)
        return sheet

    # Following the workspace

    def _on_move(self) -> None:
        assert self._workspace.patient is not None
        position = self._workspace.patient.display.position
        has_jumped = np.abs(position - self._crosshair_was).max() > _LEAST_JUMP_MM
        self._crosshair_was = position
        for view in self.all_views:
            view.on_move()
            if has_jumped and view.is_showing and (view.place is None or view.is_active):
                _keep_crosshair_in_sight(view)

    def _catch_up(self) -> None:
        for view in self.all_views:
            view.catch_up()

    # The layout

    @property
    def _panel_preference(self) -> tuple[str, bool]:
        """The preference that says whether the panel is open, and its default. Beside viewports, room is short."""
        is_histogram = self._panel.windowTitle() == HISTOGRAM
        has_viewports = self.viewports[0].is_wanted
        key = f"main/{'histogram' if is_histogram else 'panel'}_with_{'viewports' if has_viewports else 'planes'}"
        return key, not (is_histogram and has_viewports)

    def _toggle_panel(self) -> None:
        key, default = self._panel_preference
        preferences.remember(key, not preferences.flag(key, default))
        self._arrange()

    def _arrange(self) -> None:
        has_panel = preferences.flag(*self._panel_preference)
        self.fold.setText(self._panel.windowTitle())
        self.fold.setIcon(theme.icon("chevron-down" if has_panel else "chevron-up"))
        self.fold.setToolTip("Fold the panel away" if has_panel else "Show the panel")
        if patient := self._workspace.patient:
            self._crosshair_was = patient.display.position
        has_viewports = self.viewports[0].is_wanted
        arrangement = self._of_viewports(has_panel) if has_viewports else self._of_planes(has_panel)
        self.fold.setVisible(self._panel in arrangement.cells or not has_panel)
        if arrangement == self._arrangement:
            return
        self._arrangement = arrangement
        had_focus = any(view.hasFocus() for view in self.all_views)
        for widget in (*self._cells.values(), self._panel):
            self._grid.addWidget(widget, *arrangement.cells.get(widget, (0, 0, 1, 1)))
            widget.setVisible(widget in arrangement.cells)
        for line in range(_MOST_LINES):
            self._grid.setRowStretch(line, (*arrangement.row_weights, 0, 0)[line])
            self._grid.setColumnStretch(line, (*arrangement.column_weights, 0, 0)[line])
        if had_focus and self.current:
            self.current.setFocus()

    def _of_planes(self, has_panel: bool) -> _Arrangement:
        """A single slice has only one view worth its space."""
        flat = next((view for view in self.views.values() if view.cut and view.cut.count[2] == 1), None)
        for slider in self.sliders.values():
            slider.setVisible(not flat)
        if self.maximised or (flat and not has_panel):
            return _Arrangement({self._cells[flat or self.views[self.maximised or VIEWS[0]]]: (0, 0, 1, 1)}, (1,), (1,))
        if flat:
            return _Arrangement({self._cells[flat]: (0, 0, 1, 1), self._panel: (0, 1, 1, 1)}, (1,), (3, 2))
        axial, coronal, sagittal = (self._cells[view] for view in self.views.values())
        if not has_panel:
            return _Arrangement({axial: (0, 0, 2, 1), coronal: (0, 1, 1, 1), sagittal: (1, 1, 1, 1)}, (1, 1), (3, 2))
        cells = {axial: (0, 0, 1, 1), coronal: (0, 1, 1, 1), sagittal: (1, 0, 1, 1), self._panel: (1, 1, 1, 1)}
        return _Arrangement(cells, (1, 1), (1, 1))

    def _of_viewports(self, has_panel: bool) -> _Arrangement:
        is_maximised = self._workspace.layout.maximised == ACTIVE_VIEWPORT
        views = [view for view in self.viewports if view.is_wanted and (view.is_active or not is_maximised)]
        columns = COLUMNS_BY_COUNT[len(views)]
        rows = len(views) // columns
        cells = {self._cells[view]: (place // columns, place % columns, 1, 1) for place, view in enumerate(views)}
        row_weights = (10 // rows,) * rows
        if has_panel and not is_maximised:
            cells[self._panel] = (rows, 0, 1, columns)
            row_weights += (5,)
        return _Arrangement(cells, row_weights, (1,) * columns)


def _anonymous_shot(view: InteractiveView) -> QImage:
    view.set_anonymous(True)
    shot: QImage = view.grab().toImage()
    view.set_anonymous(False)
    shot.setDevicePixelRatio(1)
    return shot


def _keep_crosshair_in_sight(view: InteractiveView) -> None:
    """Pan a zoomed view to a crosshair that has jumped out of it, as it does at a click on a finding."""
    area = QRectF(view.rect())
    crosshair = view.to_pixel(view.patient.display.position)
    if view.focus and not view.is_dragging and not area.contains(crosshair):
        view.pan_by(area.center() - crosshair)
