"""The right panel's bottom: comparing a result with its source, and saving it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QMenu, QPushButton, QWidget

from mrigui.files import file_safe
from mrigui.gui.clinic.dicom_export import (
    OVERLAYS_PREFERENCE,
    can_export,
    dicom_writer,
    exportable,
    has_anything_to_export,
)
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading
from mrigui.gui.widgets.layouts import column, row
from mrigui.workspace.display import Compare
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient


class ResultPanel(QWidget):
    """Acts on the item in front: the selected one or, while a scan is selected, its result on show."""

    report_wanted = Signal(bool)
    """Whether it is to be without patient details."""
    send_wanted = Signal()

    def __init__(self, scene: Scene, viewer: Viewer, saver: Saver) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self._viewer = viewer
        self._saver = saver
        self.modes = {mode: button(mode, partial(self._compare_by, mode), role="segment") for mode in Compare}
        group = QButtonGroup(self)
        for mode_button in self.modes.values():
            mode_button.setCheckable(True)
            group.addButton(mode_button)
        self.nifti_button = button("NIfTI…", self.ask_to_save_nifti, "content-save-outline")
        self.png_button = button("PNG…", self.ask_to_save_png, "image-outline")
        self._make_export_menu()
        saving = row(self.nifti_button, self.png_button, self.export_button, spacing=4)
        self.setLayout(column(heading("Result"), row(*self.modes.values(), spacing=2), saving))
        scene.rearranged.connect(self._refresh)
        scene.redrawn.connect(self._refresh)
        self._refresh()

    def _make_export_menu(self) -> None:
        menu = QMenu("&Export", self)
        self.dicom_action = menu.addAction("This result as &DICOM…", self._ask_to_save_dicom)
        self.all_dicom_action = menu.addAction("&All results and the report as DICOM…", self._ask_to_save_all_dicom)
        self.overlay_action = menu.addAction("With labels as &colour images too")
        self.overlay_action.setCheckable(True)
        self.overlay_action.setChecked(preferences.flag(OVERLAYS_PREFERENCE, True))
        self.overlay_action.toggled.connect(partial(preferences.remember, OVERLAYS_PREFERENCE))
        self.send_action = menu.addAction("&Send to the PACS…", self.send_wanted.emit)
        menu.addSeparator()
        self.report_action = menu.addAction("&Report as PDF…", partial(self.report_wanted.emit, False))
        self.anonymous_action = menu.addAction(
            "Report &without patient details…", partial(self.report_wanted.emit, True)
        )
        self.export_menu = menu
        self.export_button = QPushButton("Export")
        self.export_button.setMenu(menu)

    def _compare_by(self, mode: Compare) -> None:
        self._workspace.set_layout(replace(self._workspace.layout, compare=mode))

    def _refresh(self) -> None:
        patient = self._workspace.patient
        self.modes[self._workspace.layout.compare].setChecked(True)
        for mode_button in self.modes.values():
            mode_button.setEnabled(bool(patient and patient.compared))
        self.png_button.setEnabled(patient is not None)
        item = patient.in_front if patient else None
        has_all_voxels = item is not None and item.has_all_voxels
        for control in (self.nifti_button, self.export_button, self.report_action, self.anonymous_action):
            control.setEnabled(has_all_voxels)
        for action in (self.dicom_action, self.send_action):
            action.setEnabled(item is not None and can_export(item))
        self.all_dicom_action.setEnabled(patient is not None and has_anything_to_export(patient))

    def _ask_to_save_dicom(self) -> None:
        if patient := self._workspace.patient:
            self._ask_for_dicom_folder(patient, patient.file_name(patient.in_front), only=patient.in_front)

    def _ask_to_save_all_dicom(self) -> None:
        if patient := self._workspace.patient:
            self._ask_for_dicom_folder(patient, f"{file_safe(patient.name)}_dicom")

    def _ask_for_dicom_folder(self, patient: OpenPatient, name: str, only: Item | None = None) -> None:
        def save(parent: Path) -> None:
            writer = dicom_writer(patient, self._workspace.options, self.overlay_action.isChecked(), only)
            self._saver.save_dicom(writer, [only] if only else exportable(patient), name, parent)

        preferences.ask_folder(self, "Choose where to put the new folder", "save", save)

    def ask_to_save_nifti(self) -> None:
        patient = self._workspace.patient
        if patient and patient.in_front.has_all_voxels:
            save = partial(self._saver.save_nifti, patient.in_front)
            preferences.ask_to_save(self, "Save as NIfTI", "save", patient.file_name(patient.in_front), ".nii.gz", save)

    def ask_to_save_png(self) -> None:
        if patient := self._workspace.patient:
            save = partial(self._saver.save_picture, self._viewer.picture())
            name = patient.file_name(patient.in_front)
            preferences.ask_to_save(self, "Save the views as PNG", "save", name, ".png", save)
