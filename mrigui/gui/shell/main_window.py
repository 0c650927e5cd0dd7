"""The main window: it puts its parts together, connects them, and closes them in good order."""

import gc
import importlib
from typing import NamedTuple

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QMainWindow, QSplitter, QStackedWidget

from mrigui.gui.archive.send_window import SendWindow
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.panels.stack import Panels
from mrigui.gui.questions.side_panel import SidePanel
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.shell.autosaver import Autosaver
from mrigui.gui.shell.banner import banner_text
from mrigui.gui.shell.editing import Editing
from mrigui.gui.shell.loader import Loader
from mrigui.gui.shell.menus import Menus, Targets
from mrigui.gui.shell.opener import Opener
from mrigui.gui.shell.pacs.archive_bar import ArchiveBar
from mrigui.gui.shell.pacs.retriever import Retriever
from mrigui.gui.shell.priors import PriorBar
from mrigui.gui.shell.registrar import Registrar
from mrigui.gui.shell.result_panel import ResultPanel
from mrigui.gui.shell.saved_work import SavedWork
from mrigui.gui.shell.scan_list import ScanList
from mrigui.gui.shell.side_windows import SideWindows
from mrigui.gui.shell.simulation import Simulations
from mrigui.gui.shell.welcome import welcome_page
from mrigui.gui.training.window import TrainingWindow
from mrigui.gui.viewer.interaction import InteractiveView, Tool
from mrigui.gui.viewer.readout import readout
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.drops import accept_drop, dropped_item, dropped_paths
from mrigui.gui.widgets.layouts import clipped, column, holding
from mrigui.gui.widgets.messages import MessageBar, confirm
from mrigui.gui.widgets.pacing import Paced
from mrigui.gui.widgets.workers import Worker, end_workers
from mrigui.workspace.items import Item
from mrigui.workspace.reading import hanging

_SAVED_MESSAGE_MILLISECONDS = 8000
_LARGEST_FIRST_SIZE = QSize(1440, 900)
_FIRST_PANEL_WIDTHS = (230, 760, 290)


class _Hardware(NamedTuple):
    device: str
    advice: str


class MainWindow(QMainWindow):
    """The clinician's window."""

    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self._leaves_autosave = False
        """Whether it closes with no questions, because the next start will offer the unsaved work."""
        self.scene = Scene(self)
        self.workspace = self.scene.workspace
        self.messages = MessageBar()
        self._make_commands()
        self._make_panels()
        self._lay_out()
        self._make_menus()
        self._connect()
        self._show_title()

    def _make_commands(self) -> None:
        self.loader = Loader(self, self.workspace, self.messages)
        self.opener = Opener(self, self.workspace, self.loader, self.messages)
        self.retriever = Retriever(self, self.workspace, self.loader, self.messages)
        self.saver = Saver(self, self.scene, self.messages)
        self.saved_work = SavedWork(self, self.scene, self.loader, self.messages)
        self.autosaver = Autosaver(self, self.scene, self.loader, self.messages)
        self.editing = Editing(self, self.workspace, self.saved_work, self.messages)
        self.registrar = Registrar(self, self.workspace)
        self.simulations = Simulations(self, self.workspace, self.messages)

    def _make_panels(self) -> None:
        self.panels = Panels(self.scene, self.saver)
        self.viewer = Viewer(self.scene, self.panels)
        self.priors = PriorBar(self.scene, self.registrar)
        self.scans = ScanList(self.scene)
        self.models = ModelPanel(self.scene, self.messages)
        self.side = SidePanel(self.scene, self.models, self.saver, self.messages)
        self.results = ResultPanel(self.scene, self.viewer, self.saver)
        self.side_windows = SideWindows(self, self.scene, self.models, self.opener, self.messages)
        self.archive_bar = ArchiveBar(self.scene, self.retriever, self.loader, self.side.runner)
        self.send_window = SendWindow(self, self.scene, self.messages)
        self.banner = label(role="strong")
        self.banner.setMinimumWidth(1)  # the tool bar would hide all of a line that is too long, and so the name
        self.readout = label()
        self.activity = label(role="muted")
        self.device = label(role="muted")

    def _lay_out(self) -> None:
        first_steps = {
            "Open files…": self.opener.ask_for_files,
            "Open a folder…": self.opener.ask_for_folder,
            "Try the sample": self.opener.open_sample,
        }
        self._welcome = welcome_page(first_steps)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._welcome)
        self._pages.addWidget(self.viewer)
        self._splitter = QSplitter(handleWidth=1)
        self._splitter.addWidget(self.scans)
        self._splitter.addWidget(holding(column(self.messages, self.archive_bar, self.priors, self._pages, spacing=0)))
        self._splitter.addWidget(holding(column(self.side, self.results, margin=8)))
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setCollapsible(1, False)
        self._splitter.setSizes(list(_FIRST_PANEL_WIDTHS))
        self.setCentralWidget(self._splitter)

        self._stop_loading = button("Cancel", self.loader.cancel, role="segment")
        self._stop_loading.hide()
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().addWidget(clipped(self.readout), 1)
        for widget in (self.activity, self._stop_loading, self.device):
            self.statusBar().addPermanentWidget(widget)

        self.resize((self.screen().availableSize() * 0.94).boundedTo(_LARGEST_FIRST_SIZE))
        preferences.restore_layout("main", self, self._splitter)
        self.viewer.maximise(preferences.text("main/maximised"))

    def _make_menus(self) -> None:
        targets = Targets(
            scene=self.scene,
            opener=self.opener,
            saved_work=self.saved_work,
            autosaver=self.autosaver,
            editing=self.editing,
            simulations=self.simulations,
            viewer=self.viewer,
            priors=self.priors,
            models=self.models,
            results=self.results,
            side_windows=self.side_windows,
        )
        self.menus = Menus(self, targets, self.banner)

    def _connect(self) -> None:
        paced_readout = Paced(self, self._show_readout)
        self.scene.rearranged.connect(self._show_patient)
        self.scene.rearranged.connect(paced_readout.ask)
        self.scene.redrawn.connect(paced_readout.ask)
        self.scene.moved_lately.connect(self._show_readout)
        for view in self.viewer.all_views:
            view.hovered.connect(paced_readout.ask)
            view.refused.connect(lambda cause: self.messages.show_notes([cause]))
        self.panels.labels.diameter_clicked.connect(self.viewer.show_diameter)
        self.side.findings.diameter_clicked.connect(self.viewer.show_diameter)
        self.results.report_wanted.connect(self.side.report.show_report)
        self.panels.kspace.simulation_wanted.connect(self.simulations.ask)
        self.panels.maps.region.brush_wanted.connect(self.menus.tools[Tool.BRUSH].trigger)

        self.opener.model_opened.connect(lambda model: self.models.reload(extra=model))
        self.opener.model_opened.connect(self.side.show_models)
        self.opener.workspace_chosen.connect(self.saved_work.open)
        self.opener.too_many_cases.connect(self.side_windows.enqueue)
        self.loader.one_patient_each.connect(self.side_windows.enqueue)
        self.loader.scans_arrived.connect(self.registrar.register_new)
        self.loader.case_opened.connect(self.models.run_if_automatic)
        self.side_windows.pacs.chosen.connect(self.retriever.retrieve)
        self.archive_bar.send_wanted.connect(self._ask_to_send)
        self.results.send_wanted.connect(lambda: self._ask_to_send(only_one=True))
        self.saved_work.file_changed.connect(self._show_title)

        self.loader.activity.connect(self._show_loading)
        self.models.runner.device_used.connect(self.device.setText)
        for busy in (self.simulations.activity, self.saver.activity, self.saved_work.activity):
            busy.connect(self.activity.setText)
        for saved in (self.saver.saved, self.saved_work.saved, self.send_window.sent):
            saved.connect(lambda text: self.statusBar().showMessage(text, _SAVED_MESSAGE_MILLISECONDS))

    def load_engine(self) -> None:
        """Import torch behind the open window, so that the first Run need not wait for it."""

        def work(*_: object) -> _Hardware:
            from mrigui.engine.hardware import devices

            importlib.import_module("scipy.ndimage")  # or the first oblique slice would wait for it
            return _Hardware(devices.describe(devices.choose_device()), devices.advice())

        def done(hardware: _Hardware) -> None:
            self.device.setText(hardware.device)
            if hardware.advice:
                self.messages.show_notes([hardware.advice])
            # torch's modules never become garbage, and walking them would stall the window at each full collection.
            gc.freeze()

        Worker(self, work, done, self.messages.show_error)

    def show_training(self) -> TrainingWindow:
        return self.side_windows.show_training()

    def _ask_to_send(self, only_one: bool = False) -> None:
        if patient := self.workspace.patient:
            retrieval = self.retriever.retrieval_of(patient)
            self.send_window.ask(patient, retrieval.node.name if retrieval else "", only_one)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self._dragged_item(event):
            event.acceptProposedAction()
        else:
            accept_drop(event)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        if self._dragged_item(event):
            event.setAccepted(self._view_under(event) is not None)

    def _dragged_item(self, event: QDropEvent) -> Item | None:
        patient = self.workspace.patient
        return patient.items.get(dropped_item(event.mimeData())) if patient else None

    def _view_under(self, event: QDropEvent) -> InteractiveView | None:
        return self.viewer.view_at(self.mapToGlobal(event.position().toPoint()))

    def dropEvent(self, event: QDropEvent) -> None:
        if item := self._dragged_item(event):
            if view := self._view_under(event):
                event.acceptProposedAction()
                hanging.show_in(self.workspace, view.place, item)
            return
        accept_drop(event)
        with_shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        self.opener.open_paths(dropped_paths(event.mimeData()), add=with_shift)

    # Following the workspace

    def _show_loading(self, text: str) -> None:
        self.activity.setText(text)
        self._stop_loading.setVisible(bool(text))

    def _show_title(self) -> None:
        path = self.saved_work.path
        # A workspace is often named after its patient.
        is_named = path is not None and not self.workspace.options.hide_patient
        self.setWindowTitle(f"{path.stem} - mrigui" if path and is_named else "mrigui")

    def _show_patient(self) -> None:
        patient = self.workspace.patient
        was_empty = self._pages.currentWidget() is self._welcome
        self._pages.setCurrentWidget(self.viewer if patient else self._welcome)
        if was_empty and self.viewer.current:
            self.viewer.current.setFocus()
        self._show_title()
        if not patient:
            self.banner.clear()
        elif self.workspace.options.hide_patient:
            self.banner.setText("Patient hidden")
        else:
            self.banner.setText(banner_text(patient))

    def _show_readout(self) -> None:
        patient = self.workspace.patient
        if not patient:
            self.readout.clear()
            return
        view = self.viewer.hovered
        hovered = view.under_mouse if view else None
        seen = view.patient if view else patient
        is_in_same_world = seen.visit_of(seen.base) == patient.visit_of(patient.base)
        self.panels.maps.voxel.show_place(hovered if is_in_same_world else None)
        self.readout.setText(readout(seen, seen.display.position if hovered is None else hovered))

    # Closing

    def quit_now(self) -> None:
        """Close for a signal. A run saves a checkpoint, and unsaved work is asked about only if no autosave has it."""
        self.side_windows.close_training()
        self._leaves_autosave = self.autosaver.keep_for_recovery()
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not (self._leaves_autosave or self._may_quit()):
            event.ignore()
            return
        for dialog in self.findChildren(QDialog):
            dialog.close()
        preferences.save_layout("main", self, self._splitter)
        preferences.remember("main/maximised", self.viewer.maximised or "")
        self.side_windows.close_training()
        end_workers(self)
        self.autosaver.finish(keep=self._leaves_autosave)
        event.accept()

    def _may_quit(self) -> bool:
        detail = "It saves a checkpoint first, and can be resumed from Past runs."
        if self.side_windows.is_training and not confirm(self, "Stop training and quit?", detail, "Save and quit"):
            return False
        # This question comes last, so that no result can finish between its answer and the end.
        return self.saved_work.may_close("Save your work before quitting?", self.close)
