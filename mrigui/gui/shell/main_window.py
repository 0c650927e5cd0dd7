"""The main window: opening scans, and the panels around the viewer."""

from __future__ import annotations

import gc
import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QLabel, QMainWindow, QSplitter, QStackedWidget, QWidget

from mrigui.engine.models import SUFFIX, read_model
from mrigui.errors import UserError
from mrigui.gui.clinic.pacs_window import PacsWindow
from mrigui.gui.models.library_window import LibraryWindow
from mrigui.gui.models.model_panel import ModelPanel
from mrigui.gui.models.queue_window import QueueWindow
from mrigui.gui.panels import Panels
from mrigui.gui.shell.loader import Loader
from mrigui.gui.shell.menus import build_menus
from mrigui.gui.shell.raw_data import RawData
from mrigui.gui.shell.result_panel import ResultPanel
from mrigui.gui.shell.saving import Saver
from mrigui.gui.shell.scan_list import ScanList
from mrigui.gui.training.window import TrainingWindow
from mrigui.gui.viewer.interaction import Tool
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.readout import readout
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import preferences, theme
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.drops import accept_drop, dropped_paths
from mrigui.gui.widgets.layouts import STRETCH, clipped, column, holding, row
from mrigui.gui.widgets.messages import MessageBar, confirm
from mrigui.gui.widgets.pacing import Paced
from mrigui.gui.widgets.workers import Worker, end_workers
from mrigui.scans.case import Case
from mrigui.scans.formats.names import suffix_of
from mrigui.scans.labels import as_label_map
from mrigui.scans.opening import Opened, Progress, open_scans
from mrigui.scans.sample import sample_case
from mrigui.scans.volume import Origin

if TYPE_CHECKING:
    from mrigui.clinic.node import Node
    from mrigui.clinic.pacs import RemoteSeries

_NOTHING_TO_PAINT = "There are no labels to paint on: run a segmentation model, or choose Edit > New empty labels."
_MOST_OPENED_AT_ONCE = 12
_SAVED_MESSAGE_MILLISECONDS = 8000


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("mrigui")
        self.setAcceptDrops(True)
        self.scene, self.messages = Scene(self), MessageBar()
        self.loader = Loader(self, self.scene, self.messages)
        self.saver = Saver(self, self.scene, self.messages)
        self.panels = Panels(self.scene, self.saver)
        self.raw_data = RawData(self, self.scene, self.messages)
        self.viewer, self.scans = Viewer(self.scene, self.panels), ScanList(self.scene)
        self.models = ModelPanel(self.scene, self.messages)
        self.results = ResultPanel(self.scene, self.viewer, self.saver)
        self.pacs, self.library, self.queue = PacsWindow(self), LibraryWindow(self), QueueWindow(self, self.models)
        self.banner, self.readout, self.activity, self.device = (
            label(role=r) for r in ("strong", "", "muted", "muted")
        )
        self.training: TrainingWindow | None = None
        self.tools: dict[Tool, QAction] = {}
        self._readout = Paced(self, self._show_readout)
        self._lay_out()
        self._connect()
        build_menus(self)

    def _lay_out(self) -> None:
        self._pages = QStackedWidget()
        self._pages.addWidget(self._welcome())
        self._pages.addWidget(self.viewer)
        self._splitter = QSplitter(handleWidth=1)
        self._splitter.addWidget(self.scans)
        self._splitter.addWidget(holding(column(self.messages, self._pages, spacing=0)))
        self._splitter.addWidget(holding(column(self.models, self.results, margin=8)))
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setCollapsible(1, False)
        self._splitter.setSizes([210, 780, 290])
        self.setCentralWidget(self._splitter)
        self._stop_loading = button("Cancel", self.loader.cancel, role="segment")
        self._stop_loading.hide()
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().addWidget(clipped(self.readout), 1)
        for widget in (self.activity, self._stop_loading, self.device):
            self.statusBar().addPermanentWidget(widget)
        self.resize((self.screen().availableSize() * 0.94).boundedTo(QSize(1440, 900)))
        preferences.restore_layout("main", self, self._splitter)
        self.viewer.maximise(preferences.text("main/maximised"))

    def _welcome(self) -> QWidget:
        picture = QLabel()
        picture.setPixmap(theme.icon("tray-arrow-down", theme.FAINT).pixmap(64))
        formats = (
            "DICOM as a folder, loose files, a zip or a CD\n"
            "NIfTI, MGZ, NumPy and MATLAB arrays\nRaw k-space: ISMRMRD, fastMRI, BART"
        )
        lines = (picture, label("Drop a scan here", "title"), label(formats, "muted"))
        for line in lines:
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        choices = {
            "Open files…": self.ask_for_files,
            "Open a folder…": self.ask_for_folder,
            "Try the sample": self.open_sample,
        }
        buttons = row(STRETCH, *(button(text, act) for text, act in choices.items()), STRETCH)
        return holding(column(STRETCH, *lines, buttons, STRETCH, spacing=14))

    def _connect(self) -> None:
        self.scene.rearranged.connect(self._show_study)
        for signal in (self.scene.rearranged, self.scene.changed):
            signal.connect(self._readout.ask)
        self.scene.moved_lately.connect(self._show_readout)
        for view in self.viewer.views.values():
            view.hovered.connect(self._readout.ask)
            view.nothing_to_paint.connect(lambda: self.messages.show_notes([_NOTHING_TO_PAINT]))
        self.panels.kspace.axes_chosen.connect(self.raw_data.name_axes)
        self.panels.kspace.undersampling_wanted.connect(self.raw_data.ask_to_undersample)
        self.panels.maps.region.brush_wanted.connect(lambda: self.tools[Tool.BRUSH].trigger())
        self.raw_data.activity.connect(self.activity.setText)
        self.loader.activity.connect(self._show_loading)
        self.loader.case_opened.connect(self.models.run_if_automatic)
        self.loader.one_patient_each.connect(self._enqueue)
        self.pacs.series_chosen.connect(self._retrieve)
        self.library.changed.connect(self.models.reload)
        self.saver.activity.connect(self.activity.setText)
        self.models.device_used.connect(self.device.setText)
        self.saver.saved.connect(lambda text: self.statusBar().showMessage(text, _SAVED_MESSAGE_MILLISECONDS))

    def load_engine(self) -> None:
        """Import torch behind the open window, so that the first Run need not wait for it."""

        def work(*_: object) -> tuple[str, str]:
            from mrigui.engine.hardware import devices

            importlib.import_module("scipy.ndimage")  # or the first oblique slice would wait for it
            return devices.describe(devices.choose_device()), devices.advice()

        def done(found: tuple[str, str]) -> None:
            self.device.setText(found[0])
            self.messages.show_notes([found[1]] if found[1] else [])
            # torch's modules never become garbage, and walking them would stall the window at each full collection.
            gc.freeze()

        Worker(self, work, done, self.messages.show_error)

    def ask_for_files(self, add: bool = False) -> None:
        preferences.ask_files(self, "Open scans", "open", "All files (*)", lambda paths: self.open_paths(paths, add))

    def ask_for_folder(self) -> None:
        preferences.ask_folder(self, "Open a folder of scans", "open", lambda path: self.open_paths([path]))

    def ask_for_model(self) -> None:
        preferences.ask_files(self, "Open a model", "models", f"Models (*{SUFFIX})", self.open_paths)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        accept_drop(event)
        self.open_paths(dropped_paths(event.mimeData()), bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))

    def open_paths(self, paths: Sequence[Path], add: bool = False) -> None:
        """As a new case or, with `add`, as layers of the open one."""
        self.messages.clear()
        scans = [path for path in paths if path.suffix.lower() != SUFFIX]
        for path in (path for path in paths if path not in scans):
            try:
                self.models.reload(extra=read_model(path))
            except UserError as error:
                self.messages.show_error(str(error))
        if (
            not add
            and len(scans) > _MOST_OPENED_AT_ONCE
            and all(path.is_dir() or suffix_of(path) == ".zip" for path in scans)
        ):
            self._enqueue(scans)
        elif scans:
            self.loader.load(lambda progress: open_scans(scans, progress), self.scene.study if add else None, scans)

    def _enqueue(self, paths: Sequence[Path]) -> None:
        self.queue.add(paths)
        self.queue.show()

    def _retrieve(self, node: Node, series: RemoteSeries) -> None:
        def read(progress: Progress) -> Opened:
            from mrigui.clinic.pacs import open_series

            return open_series(node, series, progress)

        self.messages.clear()
        self.loader.load(read)

    def show_library(self) -> None:
        self.library.refresh(self.models.model.name if self.models.model else "")
        self.library.show()

    def open_sample(self) -> None:
        self.messages.clear()
        self.loader.load(lambda _: Opened([sample_case()], []))

    def _show_loading(self, text: str) -> None:
        self.activity.setText(text)
        self._stop_loading.setVisible(bool(text))

    def close_case(self) -> None:
        if self.scene.study and self._may_drop(self.scene.study.layers):
            self.messages.clear()
            self.scene.close_study()

    def remove_layer(self) -> None:
        if (study := self.scene.study) and self._may_drop([study.selected, *study.results_of(study.selected)]):
            self.scene.remove(study.selected, study)

    def _may_drop(self, layers: Iterable[Layer]) -> bool:
        edited = ", ".join(layer.volume.name for layer in layers if layer.edits.unsaved)
        return not edited or confirm(self, "Discard your edits?", f"They are not saved, in: {edited}", "Discard")

    def new_labels(self) -> None:
        if study := self.scene.study:
            self.messages.clear()
            self.scene.add_result(study, Layer.blank_labels(study.base))

    def treat_as_labels(self) -> None:
        if (study := self.scene.study) and not study.selected.source:
            if labels := as_label_map(study.selected.volume):
                study.selected.volume = labels
                study.selected.revision += 1
                study.base = next((layer for layer in (study.base, *study.layers) if not layer.is_labels), study.base)
                self.scene.select(study.selected, study)
            else:
                self.messages.show_error(
                    f"{study.selected.volume.name} is not a 3D map of whole numbers, as labels are."
                )

    def hide_patient(self, hidden: bool) -> None:
        self.scans.hide_names = hidden
        self.scene.rearranged.emit()

    def _show_study(self) -> None:
        study = self.scene.study
        self._pages.setCurrentIndex(int(study is not None))
        self.banner.setText("" if not study else "Patient hidden" if self.scans.hide_names else _banner(study.case))

    def _show_readout(self) -> None:
        study, hovered = self.scene.study, self.viewer.under_mouse
        self.panels.maps.voxel.show_place(hovered)
        self.readout.setText(readout(study, study.position if hovered is None else hovered) if study else "")

    def show_training(self) -> TrainingWindow:
        if not self.training:
            self.training = TrainingWindow()
            self.scene.moved_lately.connect(self.training.monitor.graphs.give_way)
            self.training.model_listed.connect(self.models.reload)
        self.training.showNormal() if self.training.isMinimized() else self.training.show()
        self.training.raise_()
        self.training.activateWindow()
        return self.training

    def show_evaluation(self) -> None:
        self.show_training().show_evaluation(self.models.model)

    def quit_now(self) -> None:
        """For a signal. A run saves a checkpoint without asking."""
        if self.training:
            self.training.end_workers()
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._may_drop(layer for study in self.scene.studies for layer in study.layers):
            event.ignore()
            return
        detail = "It saves a checkpoint first, and can be resumed from Past runs."
        if (
            self.training
            and self.training.worker
            and not confirm(self, "Stop training and quit?", detail, "Save and quit")
        ):
            event.ignore()
            return
        for dialog in self.findChildren(QDialog):
            dialog.close()
        preferences.save_layout("main", self, self._splitter)
        preferences.remember("main/maximised", self.viewer.maximised or "")
        if self.training:
            self.training.end_workers()
            self.training.close()
            self.training.deleteLater()
            self.training = None
        end_workers(self)
        event.accept()


def _banner(case: Case) -> str:
    if all(volume.origin is Origin.SYNTHETIC for volume in case.volumes):
        return "Synthetic head, not a real person"
    patient, date = case.patient, case.volumes[0].study_date
    parts = (
        [patient.name, patient.id and f"ID {patient.id}"] if patient else [case.name, "no patient named in the files"]
    )
    return "  ·  ".join(" ".join(part.split())[:48] for part in (*parts, date and f"Study {date}") if part)
