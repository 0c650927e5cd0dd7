"""The right panel's bottom: comparing a result with its source, and saving it."""

from functools import partial

from PySide6.QtWidgets import QButtonGroup, QMenu, QPushButton, QWidget

from mrigui.clinic.node import Node
from mrigui.errors import UserError
from mrigui.gui.clinic.report import report_pdf
from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Compare, Scene
from mrigui.gui.viewer.viewer import Viewer
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.messages import confirm


class ResultPanel(QWidget):
    def __init__(self, scene: Scene, viewer: Viewer, saver: Saver) -> None:
        super().__init__()
        self._scene, self._viewer, self._saver = scene, viewer, saver
        self.modes = {mode: button(mode, partial(scene.set_compare, mode), role="segment") for mode in Compare}
        group = QButtonGroup(self)
        for mode in self.modes.values():
            mode.setCheckable(True)
            group.addButton(mode)
        self.nifti_button = button("NIfTI…", self.ask_to_save_nifti, "content-save-outline")
        self.png_button = button("PNG…", self.ask_to_save_png, "image-outline")
        self.export_menu, self.export_button = QMenu("&Export", self), QPushButton("Export")
        self.export_button.setMenu(self.export_menu)
        self.dicom_action = self.export_menu.addAction("As &DICOM files…", self._ask_for_dicom_folder)
        self.send_action = self.export_menu.addAction("&Send to the PACS…", self._ask_to_send)
        self.export_menu.addSeparator()
        self.report_action = self.export_menu.addAction("&Report as PDF…", partial(self._ask_for_report, False))
        self.anonymous_action = self.export_menu.addAction(
            "Report &without patient details…", partial(self._ask_for_report, True)
        )
        self.setLayout(
            column(
                heading("Result"),
                row(*self.modes.values(), spacing=2),
                row(self.nifti_button, self.png_button, self.export_button, spacing=4),
            )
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
        layer = self._layer
        for each in (self.export_button, self.report_action, self.anonymous_action):
            each.setEnabled(bool(layer and layer.complete))
        for action in (self.dicom_action, self.send_action):
            action.setEnabled(bool(layer and layer.complete and layer.source and layer.volume.dicom))

    def _ask_for_dicom_folder(self) -> None:
        if layer := self._layer:
            preferences.ask_folder(
                self, "Choose where to put the series' folder", "save", partial(self._saver.save_dicom, layer)
            )

    def _ask_to_send(self) -> None:
        try:
            node = Node.load().checked()
        except UserError as error:
            self._saver.report(str(error))
            return
        if (layer := self._layer) and confirm(
            self, f"Send {layer.volume.name} to {node}?", "It becomes a new series in the patient's study.", "Send"
        ):
            self._saver.send(layer, node)

    def _ask_for_report(self, anonymous: bool) -> None:
        if (layer := self._layer) and (study := self._scene.study):
            save = partial(self._saver.save_bytes, report_pdf(study, layer, self._viewer.picture(), anonymous))
            preferences.ask_to_save(
                self, "Save the report", "save", "report" if anonymous else layer.file_name, ".pdf", save
            )

    def ask_to_save_nifti(self) -> None:
        if (layer := self._layer) and layer.complete:
            save = partial(self._saver.save_nifti, layer)
            preferences.ask_to_save(self, "Save as NIfTI", "save", layer.file_name, ".nii.gz", save)

    def ask_to_save_png(self) -> None:
        if layer := self._layer:
            save = partial(self._saver.save_picture, self._viewer.picture())
            preferences.ask_to_save(self, "Save the views as PNG", "save", layer.file_name, ".png", save)
