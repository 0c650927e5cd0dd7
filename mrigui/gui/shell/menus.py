"""The main window's menus and tool bar."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QWidget

from mrigui.gui.clinic.sharing_window import SharingWindow
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.scene import Scene
from mrigui.gui.shell.autosaver import Autosaver
from mrigui.gui.shell.editing import Editing
from mrigui.gui.shell.help import show_about, show_controls
from mrigui.gui.shell.machine_window import MachineWindow
from mrigui.gui.shell.mark_list import KEY_IMAGE_ICON, SHAPE_ICONS
from mrigui.gui.shell.opener import Opener
from mrigui.gui.shell.priors import PriorBar
from mrigui.gui.shell.result_panel import ResultPanel
from mrigui.gui.shell.saved_work import SavedWork
from mrigui.gui.shell.side_windows import SideWindows
from mrigui.gui.shell.simulation import Simulations
from mrigui.gui.viewer.interaction import Tool
from mrigui.gui.viewer.viewer import COLUMNS_BY_COUNT, Viewer
from mrigui.gui.widgets import preferences, theme
from mrigui.scans.measures.figures import Shape
from mrigui.tasks import TASKS, simulators
from mrigui.workspace.reading import hanging


class _ToolButton(NamedTuple):
    icon: str
    key: str


_TOOLS = {
    Tool.CROSSHAIR: _ToolButton("crosshairs", "C"),
    Tool.WINDOW: _ToolButton("contrast-circle", "W"),
    Tool.PAN: _ToolButton("cursor-move", "P"),
    Tool.LENGTH: _ToolButton(SHAPE_ICONS[Shape.LENGTH], "R"),
    Tool.DIAMETERS: _ToolButton(SHAPE_ICONS[Shape.DIAMETERS], "D"),
    Tool.ANGLE: _ToolButton(SHAPE_ICONS[Shape.ANGLE], "A"),
    Tool.ELLIPSE: _ToolButton(SHAPE_ICONS[Shape.ELLIPSE], "O"),
    Tool.FREEHAND: _ToolButton(SHAPE_ICONS[Shape.FREEHAND], "H"),
    Tool.BRUSH: _ToolButton("brush", "B"),
    Tool.ERASER: _ToolButton("eraser", "E"),
    Tool.GROW: _ToolButton("auto-fix", "G"),
    Tool.ISLAND: _ToolButton("select-remove", "I"),
}
_FIRST_OF_GROUP = (Tool.LENGTH, Tool.BRUSH)
_LAYOUTS = {0: "Three planes", 1: "One viewport", 2: "Two viewports", 4: "Four viewports", 6: "Six viewports"}
"""By the number of viewports."""
# Each is a field of `Options`, and is kept in the preferences under the same name.
_VIEW_OPTIONS = {
    "radiological": "&Radiological convention (patient's right on the left)",
    "patient_axes": "Reslice oblique scans along the &patient's axes",
    "crosshair": "Show the &crosshair",
    "smooth": "&Smooth between voxels",
    "hide_patient": "&Hide the patient's name",
}


@dataclass(frozen=True)
class Targets:
    """The parts of the window that the menus give orders to."""

    scene: Scene
    opener: Opener
    saved_work: SavedWork
    autosaver: Autosaver
    editing: Editing
    simulations: Simulations
    viewer: Viewer
    priors: PriorBar
    models: ModelPanel
    results: ResultPanel
    side_windows: SideWindows


class Menus:
    """Builds the menus and the tool bar of a window, and keeps their entries up to date."""

    def __init__(self, window: QMainWindow, targets: Targets, banner: QWidget) -> None:
        self._window = window
        self._targets = targets
        self._workspace = targets.scene.workspace
        self.tools: dict[Tool, QAction] = {}
        self.layouts: dict[int, QAction] = {}
        self._bar = QToolBar("Tools", movable=False)
        self._bar.toggleViewAction().setVisible(False)
        self._bar.setIconSize(QSize(18, 18))
        window.addToolBar(self._bar)
        menu_bar = window.menuBar()
        self._fill_file_menu(menu_bar.addMenu("&File"))
        self._fill_edit_menu(menu_bar.addMenu("&Edit"))
        self._fill_view_menu(menu_bar.addMenu("&View"))
        self._fill_model_menu(menu_bar.addMenu("&Model"))
        self._add(
            menu_bar.addMenu("&Train"), "&Training window", targets.side_windows.show_training, "Ctrl+T", "chart-line"
        )
        self._fill_help_menu(menu_bar.addMenu("&Help"))
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._bar.addWidget(spacer)
        self._bar.addWidget(banner)
        targets.scene.rearranged.connect(self._refresh)
        self._refresh()

    def _fill_file_menu(self, menu: QMenu) -> None:
        opener = self._targets.opener
        saved_work = self._targets.saved_work
        results = self._targets.results
        self._add(menu, "&Open…", opener.ask_for_files, "Ctrl+O", "file-outline")
        self._add(menu, "Open &folder…", opener.ask_for_folder, "Ctrl+Shift+O", "folder-open-outline")
        self._add(menu, "Open &workspace…", saved_work.ask_to_open)
        recent = menu.addMenu("Open &recent")
        recent.setObjectName("recent")
        recent.aboutToShow.connect(partial(self._fill_recent_menu, recent))
        self._add(menu, "PACS…", self._targets.side_windows.pacs.show_search, "Ctrl+F", "server-network")
        self._add(menu, "Open the s&ample", opener.open_sample)
        add_scans = self._add(menu, "A&dd scans to this case…", partial(opener.ask_for_files, add=True))
        self._find_scans = self._add(menu, "Find &moved scans…", saved_work.ask_where_scans_are)
        menu.addSeparator()
        save = self._add(menu, "&Save workspace", saved_work.save, "Ctrl+S", "content-save-outline")
        save_as = self._add(menu, "Save wor&kspace as…", saved_work.ask_to_save)
        _add_option(menu, "Keep an au&tosave of unsaved work", "autosave", True, self._targets.autosaver.set_on)
        menu.addSeparator()
        save_nifti = self._add(menu, "Save as &NIfTI…", results.ask_to_save_nifti, "Ctrl+E")
        save_png = self._add(menu, "Save the views as &PNG…", results.ask_to_save_png, "Ctrl+Shift+S")
        menu.addMenu(results.export_menu)
        share = self._add(menu, "Export a de-&identified copy…", self._share)
        menu.addSeparator()
        remove = self._add(menu, "Remo&ve the selected item", self._targets.editing.remove_selected)
        close = self._add(menu, "&Close this case", self._targets.editing.close_case, "Ctrl+W")
        self._add(menu, "&Quit", self._window.close, "Ctrl+Q")
        self._bar.addSeparator()
        self._need_a_patient = (add_scans, save, save_as, save_nifti, save_png, share, remove, close)

    def _share(self) -> None:
        if patient := self._workspace.patient:
            SharingWindow(self._window, patient).open()

    def _fill_recent_menu(self, menu: QMenu) -> None:
        menu.clear()
        for path in preferences.recent_paths():
            self._add(menu, str(path).replace("&", "&&"), partial(self._targets.opener.open_paths, [path]))
        menu.addSeparator()
        self._add(menu, "Clear this list", partial(preferences.remember, "recent", ""))

    def _fill_edit_menu(self, menu: QMenu) -> None:
        self.undo = self._add(menu, "&Undo", self._workspace.undo, "Ctrl+Z")
        self.redo = self._add(menu, "&Redo", self._workspace.redo)
        self.redo.setShortcuts(QKeySequence.listFromString("Ctrl+Shift+Z; Ctrl+Y"))
        menu.addSeparator()
        self._add(menu, "&New empty labels", self._targets.editing.new_labels)
        self._add(menu, "Treat the selected scan as &labels", self._targets.editing.treat_as_labels)
        menu.addSeparator()
        for simulator in simulators():
            ask = partial(self._targets.simulations.ask, simulator)
            self._add(menu, f"{simulator.verb}…", ask, f"Ctrl+{simulator.verb[0]}")

    def _fill_view_menu(self, menu: QMenu) -> None:
        viewer = self._targets.viewer
        group = QActionGroup(self._window)
        for tool, button in _TOOLS.items():
            if tool in _FIRST_OF_GROUP:
                self._bar.addSeparator()
            action = self._add(menu, tool, partial(viewer.set_tool, tool), button.key, button.icon)
            action.setCheckable(True)
            action.setChecked(tool is Tool.CROSSHAIR)
            self.tools[tool] = group.addAction(action)
        menu.addSeparator()
        self._bar.addSeparator()
        self._add_layouts(menu.addMenu("&Layout"))
        self._add(menu, "&Fit to the views", viewer.fit, "F", "fit-to-screen-outline")
        self._add(menu, "&Maximise one view", viewer.toggle_maximised, "M")
        self._add(menu, "&Next plane in the active viewport", viewer.turn_active_viewport, "V")
        self._add(menu, "Flic&ker between the visits", self._targets.priors.toggle_flicker, "X")
        self._add(menu, "Mark as a ke&y image", viewer.mark_key_image, "K", KEY_IMAGE_ICON)
        menu.addSeparator()
        self._bar.addSeparator()
        for name, text in _VIEW_OPTIONS.items():
            _add_option(menu, text, name, getattr(self._workspace.options, name), partial(self._set_option, name))

    def _add_layouts(self, menu: QMenu) -> None:
        group = QActionGroup(self._window)
        for count, text in _LAYOUTS.items():
            action = self._add(menu, text, partial(self._lay_out, count), str(count or 3), "axis-arrow")
            if count:
                action.setIcon(theme.grid_icon(count // COLUMNS_BY_COUNT[count], COLUMNS_BY_COUNT[count]))
            action.setCheckable(True)
            self.layouts[count] = group.addAction(action)

    def _lay_out(self, count: int) -> None:
        self._targets.viewer.maximise(None)
        hanging.set_count(self._workspace, count)

    def _set_option(self, name: str, is_on: bool) -> None:
        self._workspace.set_options(replace(self._workspace.options, **{name: is_on}))

    def _fill_model_menu(self, menu: QMenu) -> None:
        models = self._targets.models
        side_windows = self._targets.side_windows
        self._add(menu, "&Run", models.run, "Ctrl+R")
        self._add(menu, "&Cancel", models.runner.cancel)
        menu.addSeparator()
        self._add(menu, "&Queue of cases…", side_windows.queue.show, "Ctrl+J", "format-list-checks")
        self._add(menu, "&Library…", side_windows.show_library, "Ctrl+L")
        self._add(menu, "&Open a model file…", self._targets.opener.ask_for_model)
        load_code = partial(preferences.ask_files, self._window, "Run a Python file that you trust", "code", "*.py")
        self._add(menu, "Load &Python file…", partial(load_code, side_windows.load_own_files))
        for task in TASKS.values():
            if task.imports:
                take_folder = partial(models.import_from, task)
                ask = partial(preferences.ask_folder, self._window, f"Choose a {task.imports}", "models", take_folder)
                self._add(menu, f"Import a {task.imports}…", ask)
        self._add(menu, "&Evaluate on a test folder…", side_windows.show_evaluation)

    def _fill_help_menu(self, menu: QMenu) -> None:
        self._add(menu, "&Mouse and keys", partial(show_controls, self._window), "F1")
        self._add(menu, "About this ma&chine", lambda: MachineWindow(self._window).show())
        self._add(menu, "&About mrigui", partial(show_about, self._window))

    def _add(self, menu: QMenu, text: str, act: Callable[[], object], shortcut: str = "", icon: str = "") -> QAction:
        """Add an entry to a menu. One with an icon goes on the tool bar too."""
        action = menu.addAction(text)
        action.setShortcut(shortcut)
        action.triggered.connect(lambda: act())  # without Qt's `checked` argument
        if icon:
            action.setIcon(theme.icon(icon))
            action.setIconVisibleInMenu(False)
            action.setToolTip(f"{action.iconText()} ({shortcut})")
            self._bar.addAction(action)
        return action

    def _refresh(self) -> None:
        for action in (*self._need_a_patient, *self.layouts.values()):
            action.setEnabled(self._workspace.patient is not None)
        self.layouts[len(self._workspace.patient.viewports) if self._workspace.patient else 0].setChecked(True)
        self._find_scans.setEnabled(any(item.missing for item in self._workspace.items))
        _show_step(self.undo, "&Undo", self._workspace.undo_title)
        _show_step(self.redo, "&Redo", self._workspace.redo_title)


def _show_step(action: QAction, verb: str, title: str) -> None:
    action.setText(f"{verb} {title.replace('&', '&&')}".strip())
    action.setEnabled(bool(title))


def _add_option(menu: QMenu, text: str, key: str, default: bool, apply: Callable[[bool], object]) -> None:
    """Add an entry that is ticked or not, and is remembered between starts."""
    action = menu.addAction(text)
    action.setObjectName(key)
    action.setCheckable(True)
    action.setChecked(preferences.flag(key, default))
    apply(action.isChecked())
    action.toggled.connect(partial(preferences.remember, key))
    action.toggled.connect(apply)
