"""Any spin-echo contrast, synthesised from the maps as its times are dragged."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.workers import Worker
from mrigui.workspace.items import Item, Role
from mrigui.workspace.synthesis import (
    Times,
    complete_contrast,
    compute_contrast,
    preview_contrast,
    times_of,
    unfinished_contrasts,
)

PRESETS = {
    "T1w": Times(repetition=0.5, echo=0.01, inversion=0),
    "T2w": Times(repetition=4.5, echo=0.1, inversion=0),
    "PDw": Times(repetition=4.0, echo=0.01, inversion=0),
    "FLAIR": Times(repetition=9.0, echo=0.11, inversion=2.13),
    "STIR": Times(repetition=5.0, echo=0.05, inversion=0.21),
}
_MILLISECOND_RANGES = {"TR": (100, 12_000), "TE": (1, 300), "TI": (0, 4000)}
"""In the order of `Times`."""
_SETTLE_MILLISECONDS = 200


class ContrastPage(QWidget):
    """Sliders for TR, TE and TI. The planes on show follow them at once, and the whole volume when they rest."""

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self._saver = saver
        self.sliders = {name: QSlider(Qt.Orientation.Horizontal) for name in _MILLISECOND_RANGES}
        self._captions = {name: label() for name in _MILLISECOND_RANGES}
        grid = QGridLayout()
        grid.setColumnMinimumWidth(0, 90)
        for line, (name, slider) in enumerate(self.sliders.items()):
            slider.setAccessibleName(name)
            slider.setRange(*_MILLISECOND_RANGES[name])
            slider.valueChanged.connect(self._follow_sliders)
            grid.addWidget(self._captions[name], line, 0)
            grid.addWidget(slider, line, 1)
        self.presets = {
            name: button(name, partial(self._preview, times), role="segment") for name, times in PRESETS.items()
        }
        self.export_button = button("Export the volume…", self._ask_to_export, "content-save-outline")
        presets = row(*self.presets.values(), spacing=2)
        self.setLayout(column(presets, grid, self.export_button, STRETCH, margin=8, spacing=10))
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settle.timeout.connect(self._fill_in)
        self._show_times(PRESETS["T1w"])
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        patient = self._scene.patient
        contrast = patient.selected if patient and patient.selected.role is Role.SYNTHESIS else None
        self.export_button.setEnabled(bool(contrast and contrast.complete))
        if contrast:
            self._show_times(times_of(contrast))
        if patient and unfinished_contrasts(patient):
            self._settle.start()  # Undo and Redo can bring a preview back

    def _show_times(self, times: Times) -> None:
        for (name, slider), seconds in zip(self.sliders.items(), times, strict=True):
            milliseconds = round(1000 * seconds)
            with QSignalBlocker(slider):
                slider.setValue(milliseconds)
            self._captions[name].setText(f"{name} {milliseconds} ms" if milliseconds else "No inversion")

    def _follow_sliders(self) -> None:
        repetition, echo, inversion = (slider.value() / 1000 for slider in self.sliders.values())
        self._preview(Times(repetition, echo, min(inversion, repetition)))

    def _preview(self, times: Times) -> None:
        self._show_times(times)
        patient = self._scene.patient
        if patient and patient.selected.maps:
            preview_contrast(self._scene.workspace, patient, times)
            self.export_button.setEnabled(False)
            self._settle.start()

    def _fill_in(self) -> None:
        for patient in self._scene.workspace.patients.values():
            for contrast in unfinished_contrasts(patient):
                self._complete(patient.id, contrast)

    def _complete(self, patient_id: str, contrast: Item) -> None:
        done = partial(complete_contrast, self._scene.workspace, patient_id, contrast)
        Worker(self, lambda *_: compute_contrast(contrast), done, self._saver.report)

    def _ask_to_export(self) -> None:
        if patient := self._scene.patient:
            save = partial(self._saver.save_nifti, patient.selected)
            name = patient.file_name(patient.selected)
            preferences.ask_to_save(self, "Export the contrast", "save", name, ".nii.gz", save)
