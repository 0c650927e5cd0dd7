"""Any spin-echo contrast, synthesised from the maps as its times are dragged."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QSlider, QWidget

from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.layers import Layer, Look
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.intensity import display_range
from mrigui.scans.parameters import PARAMETERS
from mrigui.scans.voxels import Array

PRESETS = {
    "T1w": (500, 10, 0),
    "T2w": (4500, 100, 0),
    "PDw": (4000, 10, 0),
    "FLAIR": (9000, 110, 2130),
    "STIR": (5000, 50, 210),
}
_RANGES = {"TR": (100, 12_000), "TE": (1, 300), "TI": (0, 4000)}
_NAME = "synthetic contrast"
_SETTLE_MILLISECONDS = 200


class ContrastPage(QWidget):
    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene, self._saver = scene, saver
        self._layer: Layer | None = None
        self.sliders = {name: QSlider(Qt.Orientation.Horizontal) for name in _RANGES}
        self._captions, grid = {name: label() for name in _RANGES}, QGridLayout()
        grid.setColumnMinimumWidth(0, 90)
        for line, (name, slider) in enumerate(self.sliders.items()):
            slider.setAccessibleName(name)
            slider.setRange(*_RANGES[name])
            slider.valueChanged.connect(self._redraw)
            grid.addWidget(self._captions[name], line, 0)
            grid.addWidget(slider, line, 1)
        self.presets = {name: button(name, partial(self._choose, name), role="segment") for name in PRESETS}
        self.export_button = button("Export the volume…", self._ask_to_export, "content-save-outline")
        self.setLayout(
            column(row(*self.presets.values(), spacing=2), grid, self.export_button, STRETCH, margin=8, spacing=10)
        )
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settle.timeout.connect(self._fill)
        self._set(PRESETS["T1w"])
        scene.rearranged.connect(self._show_button)

    @property
    def _times(self) -> tuple[float, float, float]:
        repetition, echo, inversion = (slider.value() / 1000 for slider in self.sliders.values())
        return repetition, echo, min(inversion, repetition)

    def _set(self, times: tuple[int, ...]) -> None:
        for (name, slider), time in zip(self.sliders.items(), times, strict=True):
            with QSignalBlocker(slider):
                slider.setValue(time)
            self._captions[name].setText(f"{name} {time} ms" if time else "No inversion")

    def _choose(self, preset: str) -> None:
        self._set(PRESETS[preset])
        self._redraw()

    def _redraw(self) -> None:
        """The planes on show at once, and the rest of the volume when the slider rests."""
        self._set(tuple(round(1000 * time) for time in self._times))
        study = self._scene.study
        if not study or not (maps := (shown := study.selected).maps):
            return
        layer = next((each for each in study.layers if each.maps is maps and each.volume.name == _NAME), None)
        if not layer:
            volume = maps.series.grid.derive(np.zeros(maps.series.grid.shape, np.float32), _NAME)
            study.layers.append(layer := Layer(volume, Look(0, 1), source=shown.source, explanation=maps))
        planes, index = (
            [],
            np.clip(np.rint(layer.volume.to_index(study.position)), 0, np.subtract(layer.volume.shape, 1)),
        )
        for axis, place in enumerate(index.astype(int)):
            where = (*[slice(None)] * axis, slice(place, place + 1))
            layer.volume.voxels[where] = plane = maps.synthesised(*self._times, where)
            planes.append(plane.ravel())
        times = {PARAMETERS[name].sidecar: time for name, time in zip(_RANGES, self._times, strict=True) if time}
        self._layer, layer.provenance = (
            layer,
            shown.provenance | times | ({} if self._times[2] else {"InversionTime": 0}),
        )
        layer.complete, layer.revision = False, layer.revision + 1
        self._scene.set_window(layer, 0, display_range(np.concatenate(planes))[1])
        if layer is not shown:
            self._scene.select(layer, study)
        self._show_button()
        self._settle.start()

    def _fill(self) -> None:
        layer, times = self._layer, self._times
        if not layer or not (maps := layer.maps):
            return
        revision = layer.revision

        def done(voxels: Array) -> None:
            if layer.revision == revision:
                layer.volume, layer.complete, layer.revision = replace(layer.volume, voxels=voxels), True, revision + 1
                self._scene.rearranged.emit()

        Worker(self, lambda *_: maps.synthesised(*times), done, self._saver.report)

    def _show_button(self) -> None:
        study = self._scene.study
        self.export_button.setEnabled(bool(study and study.selected.volume.name == _NAME and study.selected.complete))

    def _ask_to_export(self) -> None:
        if study := self._scene.study:
            save = partial(self._saver.save_nifti, study.selected)
            preferences.ask_to_save(self, "Export the contrast", "save", study.selected.file_name, ".nii.gz", save)
