"""The right panel's bottom: comparing a result with its source, and saving it."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, Signal
from PySide6.QtWidgets import QButtonGroup, QWidget

from mrigui.errors import UserError
from mrigui.files import file_safe, refuse_overwrite, write_bytes
from mrigui.gui import preferences
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Compare, Scene
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import MessageBar, button, column, heading, row
from mrigui.gui.workers import Job
from mrigui.scans.nifti import sidecar_of, write_nifti


class ResultPanel(QWidget):
    saved = Signal(Path)

    def __init__(self, scene: Scene, viewer: Viewer, messages: MessageBar) -> None:
        super().__init__()
        self._scene, self._viewer, self._messages = scene, viewer, messages
        self.modes = {mode: button(mode, partial(scene.set_compare, mode), role="segment") for mode in Compare}
        group = QButtonGroup(self)
        for mode in self.modes.values():
            mode.setCheckable(True)
            group.addButton(mode)
        self.nifti_button = button("Save NIfTI…", self.ask_to_save_nifti, "content-save-outline")
        self.png_button = button("Save PNG…", self.ask_to_save_png, "image-outline")
        self.setLayout(
            column(heading("Result"), row(*self.modes.values(), spacing=2), row(self.nifti_button, self.png_button))
        )
        scene.rearranged.connect(self._refresh)
        scene.changed.connect(self._refresh)
        self._refresh()

    @property
    def _layer(self) -> Layer | None:
        """The selected layer or, while its source is selected, the result on show."""
        study = self._scene.study
        if not study:
            return None
        on_show = [layer for layer in study.drawn if layer.source is study.selected]
        return on_show[-1] if on_show else study.selected

    def _refresh(self) -> None:
        study = self._scene.study
        self.modes[self._scene.compare].setChecked(True)
        for mode in self.modes.values():
            mode.setEnabled(bool(study and study.compared))
        self.nifti_button.setEnabled(bool(self._layer and self._layer.complete))
        self.png_button.setEnabled(study is not None)

    def _inputs(self) -> list[Path]:
        return [path for study in self._scene.studies for path in study.case.sources]

    def ask_to_save_nifti(self) -> None:
        if (layer := self._layer) and layer.complete:
            preferences.ask_to_save(self, "Save as NIfTI", "save", _name(layer), ".nii.gz", partial(self._save, layer))

    def ask_to_save_png(self) -> None:
        if layer := self._layer:
            preferences.ask_to_save(self, "Save the views as PNG", "save", _name(layer), ".png", self._save_png)

    def _save(self, layer: Layer, path: Path) -> None:
        inputs, volume, record = self._inputs(), layer.volume, layer.provenance or dict(layer.volume.acquisition)

        def work(*_: object) -> Path:
            for target in (path, sidecar_of(path)):
                refuse_overwrite(target, inputs)
            write_nifti(volume, path, record)
            return path

        self._messages.clear_errors()
        Job(self, work, self.saved.emit, self._messages.show_error)

    def _save_png(self, path: Path) -> None:
        content = QBuffer()
        self._viewer.picture().save(content, "PNG")  # type: ignore[call-overload]
        try:
            refuse_overwrite(path, self._inputs())
            write_bytes(path, bytes(content.data().data()))
            self.saved.emit(path)
        except UserError as error:
            self._messages.show_error(str(error))


def _name(layer: Layer) -> str:
    return file_safe("_".join(part.volume.name for part in (layer.source, layer) if part))
