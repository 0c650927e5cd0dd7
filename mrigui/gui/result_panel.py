"""The right panel's bottom: comparing a result with its source, and saving it."""

from functools import partial

from PySide6.QtWidgets import QButtonGroup, QWidget

from mrigui.gui import preferences
from mrigui.gui.saving import Saver
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Compare, Scene
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import button, column, heading, row


class ResultPanel(QWidget):
    def __init__(self, scene: Scene, viewer: Viewer, saver: Saver) -> None:
        super().__init__()
        self._scene, self._viewer, self._saver = scene, viewer, saver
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

    def ask_to_save_nifti(self) -> None:
        if (layer := self._layer) and layer.complete:
            save = partial(self._saver.save_nifti, layer)
            preferences.ask_to_save(self, "Save as NIfTI", "save", layer.file_name, ".nii.gz", save)

    def ask_to_save_png(self) -> None:
        if layer := self._layer:
            save = partial(self._saver.save_picture, self._viewer.picture())
            preferences.ask_to_save(self, "Save the views as PNG", "save", layer.file_name, ".png", save)
