"""The main window's menus and tool bar."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QMessageBox, QSizePolicy, QToolBar, QWidget

from mrigui import __version__
from mrigui.gui.viewer.editing import Edits
from mrigui.gui.viewer.interaction import Tool
from mrigui.gui.widgets import preferences, theme
from mrigui.tasks import TASKS

if TYPE_CHECKING:
    from mrigui.gui.shell.main_window import MainWindow

_TOOLS = {
    Tool.CROSSHAIR: ("crosshairs", "C"),
    Tool.WINDOW: ("contrast-circle", "W"),
    Tool.PAN: ("cursor-move", "P"),
    Tool.RULER: ("ruler", "R"),
    Tool.BRUSH: ("brush", "B"),
    Tool.ERASER: ("eraser", "E"),
}
_SCENE_OPTIONS = {
    "radiological": "&Radiological convention (patient's right on the left)",
    "patient_axes": "Reslice oblique scans along the &patient's axes",
    "crosshair": "Show the &crosshair",
    "smooth": "&Smooth between voxels",
}
_CONTROLS = {
    "Click or drag": "move the crosshair, or use the chosen tool",
    "Wheel, ↑ ↓, Page Up and Down": "go through the slices",
    "Right drag": "window (sideways) and level (up and down)",
    "Ctrl + wheel, + and −": "zoom",
    "Middle drag, Shift + drag": "pan",
    "Double click, M": "maximise one view, and back",
    "F": "fit the scan to the views",
    "Esc": "remove the ruler",
    "Shift + drop": "add scans to the open case, as layers",
}


def _add(menu: QMenu, text: str, act: Callable[[], object], shortcut: str = "", icon: str = "") -> QAction:
    action = menu.addAction(text)
    action.setShortcut(shortcut)
    action.triggered.connect(lambda: act())
    if icon:
        action.setIcon(theme.icon(icon))
        action.setIconVisibleInMenu(False)
        action.setToolTip(f"{action.iconText()} ({shortcut})")
    return action


def _add_option(menu: QMenu, text: str, key: str, default: bool, apply: Callable[[bool], object]) -> None:
    action = menu.addAction(text)
    action.setObjectName(key)
    action.setCheckable(True)
    action.setChecked(preferences.flag(key, default))
    apply(action.isChecked())
    action.toggled.connect(partial(preferences.remember, key))
    action.toggled.connect(apply)


def build_menus(window: MainWindow) -> None:
    bar = QToolBar("Tools", movable=False)
    bar.toggleViewAction().setVisible(False)
    bar.setIconSize(QSize(18, 18))
    window.addToolBar(bar)
    for build in (_file_menu, _edit_menu, _view_menu, _work_menus):
        build(window, bar)
    spacer = QWidget()
    spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
    bar.addWidget(spacer)
    bar.addWidget(window.banner)
    menu = window.menuBar().addMenu("&Help")
    _add(menu, "&Mouse and keys", partial(_show_controls, window), "F1")
    _add(menu, "&About mrigui", partial(_show_about, window))


def _file_menu(window: MainWindow, bar: QToolBar) -> None:
    menu = window.menuBar().addMenu("&File")
    bar.addAction(_add(menu, "&Open…", window.ask_for_files, "Ctrl+O", "file-outline"))
    bar.addAction(_add(menu, "Open &folder…", window.ask_for_folder, "Ctrl+Shift+O", "folder-open-outline"))
    recent = menu.addMenu("Open &recent")
    recent.setObjectName("recent")
    recent.aboutToShow.connect(partial(_fill_recent, window, recent))
    bar.addAction(_add(menu, "PACS…", window.pacs.show, "Ctrl+F", "server-network"))
    _add(menu, "Open the s&ample", window.open_sample)
    _add(menu, "Add &layers to this case…", partial(window.ask_for_files, add=True))
    menu.addSeparator()
    _add(menu, "&Save as NIfTI…", window.results.ask_to_save_nifti, "Ctrl+S")
    _add(menu, "Save the views as &PNG…", window.results.ask_to_save_png, "Ctrl+Shift+S")
    menu.addMenu(window.results.export_menu)
    menu.addSeparator()
    _add(menu, "Remo&ve the selected layer", window.remove_layer)
    _add(menu, "&Close this case", window.close_case, "Ctrl+W")
    _add(menu, "&Quit", window.close, "Ctrl+Q")
    bar.addSeparator()


def _fill_recent(window: MainWindow, menu: QMenu) -> None:
    menu.clear()
    for path in preferences.recent_paths():
        _add(menu, str(path).replace("&", "&&"), partial(window.open_paths, [path]))
    menu.addSeparator()
    _add(menu, "Clear this list", partial(preferences.remember, "recent", ""))


def _edit_menu(window: MainWindow, _bar: QToolBar) -> None:
    menu, step = window.menuBar().addMenu("&Edit"), window.scene.step_through_edits
    _add(menu, "&Undo", partial(step, Edits.undo), "Ctrl+Z")
    _add(menu, "&Redo", partial(step, Edits.redo)).setShortcuts(QKeySequence.listFromString("Ctrl+Shift+Z; Ctrl+Y"))
    menu.addSeparator()
    _add(menu, "&New empty labels", window.new_labels)
    _add(menu, "Treat the selected scan as &labels", window.treat_as_labels)
    menu.addSeparator()
    _add(menu, "Under&sample…", window.raw_data.ask_to_undersample, "Ctrl+U")


def _view_menu(window: MainWindow, bar: QToolBar) -> None:
    menu, tools, scene = window.menuBar().addMenu("&View"), QActionGroup(window), window.scene
    for tool, (icon, key) in _TOOLS.items():
        action = window.tools[tool] = tools.addAction(
            _add(menu, tool, partial(window.viewer.set_tool, tool), key, icon)
        )
        action.setCheckable(True)
        action.setChecked(tool is Tool.CROSSHAIR)
        bar.addAction(action)
    menu.addSeparator()
    bar.addSeparator()
    bar.addAction(_add(menu, "&Fit to the views", window.viewer.fit, "F", "fit-to-screen-outline"))
    bar.addAction(_add(menu, "&Maximise one view", window.viewer.toggle_maximised, "M", "view-grid-outline"))
    menu.addSeparator()
    bar.addSeparator()

    def set_option(key: str, on: bool) -> None:
        setattr(scene, key, on)
        scene.rearranged.emit()

    for key, text in _SCENE_OPTIONS.items():
        _add_option(menu, text, key, getattr(scene, key), partial(set_option, key))
    _add_option(menu, "&Hide the patient's name", "hide_patient", False, window.hide_patient)


def _work_menus(window: MainWindow, bar: QToolBar) -> None:
    menu = window.menuBar().addMenu("&Model")
    _add(menu, "&Run", window.models.run, "Ctrl+R")
    _add(menu, "&Cancel", window.models.cancel)
    menu.addSeparator()
    bar.addAction(_add(menu, "&Queue of cases…", window.queue.show, "Ctrl+J", "format-list-checks"))
    _add(menu, "&Library…", window.show_library, "Ctrl+L")
    _add(menu, "&Open a model file…", window.ask_for_model)
    for task in (task for task in TASKS.values() if task.imports):
        ask = partial(preferences.ask_folder, window, f"Choose a {task.imports}", "models")
        _add(menu, f"Import a {task.imports}…", partial(ask, partial(window.models.import_from, task)))
    _add(menu, "&Evaluate on a test folder…", window.show_evaluation)
    menu = window.menuBar().addMenu("&Train")
    bar.addAction(_add(menu, "&Training window", window.show_training, "Ctrl+T", "chart-line"))


def _show_controls(window: MainWindow) -> None:
    rows = "".join(f"<tr><td><b>{keys}</b></td><td>{effect}</td></tr>" for keys, effect in _CONTROLS.items())
    QMessageBox.about(window, "Mouse and keys", f"<table cellspacing='8' style='white-space: pre'>{rows}</table>")


def _show_about(window: MainWindow) -> None:
    text = (
        f"<h3>mrigui {__version__}</h3><p>Deep learning on MRI. MIT licence.</p>"
        "<p>This is research software, not a medical device.</p><p>Scans stay on this machine.</p>"
    )
    QMessageBox.about(window, "About mrigui", text)
