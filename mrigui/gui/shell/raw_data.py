"""What the user can do to raw data before a model runs: name its axes, or simulate an undersampled scan."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QWidget

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.files import unused
from mrigui.gui.viewer.layers import Layer, Look
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.forms import SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.kspace import Axes
from mrigui.scans.volume import Volume
from mrigui.scans.zero_filled import read_as
from mrigui.tasks.kspace.inputs import check_can_be_undersampled
from mrigui.tasks.kspace.settings import Undersampling

_FIRST_OFFER = Undersampling(acceleration=4)


class UndersamplingDialog(QDialog):
    def __init__(self, parent: QWidget, scan: Volume, start: Callable[[Undersampling], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Undersample")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self._scan, self._start, self.messages = scan, start, MessageBar()
        self.form = SettingsForm(Undersampling, leave_out=("coils", "noise") if scan.raw else (), fold=False)
        self.form.show_settings(
            _FIRST_OFFER if not scan.raw or scan.raw.coils == 1 else _FIRST_OFFER.model_copy(update={"mask": "regular"})
        )
        self.start_button = button("Undersample", self._accept, role="primary")
        about = label(
            f"Simulates a faster scan of {scan.name}. Its reconstruction is then scored against the original.",
            wrap=True,
        )
        self.setLayout(
            column(
                about,
                self.form,
                self.messages,
                row(STRETCH, button("Cancel", self.reject), self.start_button),
                margin=12,
                spacing=10,
            )
        )
        self.start_button.setDefault(True)

    def _accept(self) -> None:
        self.messages.clear()
        try:
            check_can_be_undersampled(self._scan, settings := Undersampling.parse(self.form.values()))
        except UserError as error:
            self.messages.show_error(str(error))
            return
        self._start(settings)
        self.accept()


class RawData(QObject):
    activity = Signal(str)

    def __init__(self, window: QWidget, scene: Scene, messages: MessageBar) -> None:
        super().__init__(window)
        self._window, self._scene, self._messages = window, scene, messages

    def name_axes(self, layer: Layer, axes: Axes) -> None:
        study = self._scene.study
        assert study is not None

        def done(volume: Volume) -> None:
            self._messages.clear()
            study.layers = [other for other in study.layers if other.source is not layer]
            layer.volume, layer.look, layer.revision = volume, Look.of(volume), layer.revision + 1
            study.position, study.frame = volume.centre, 0
            self._scene.select(layer, study)

        Worker(self, lambda *_: read_as(layer.volume, axes), done, self._messages.show_error)

    def ask_to_undersample(self) -> None:
        if not (study := self._scene.study):
            return
        original = study.base

        def start(settings: Undersampling) -> None:
            def work(control: Control, _emit: Emit) -> Volume:
                from mrigui.tasks.kspace.simulation import undersampled

                return undersampled(original.volume, settings, control)

            self.activity.emit("Undersampling…")
            Worker(self, work, done, self._messages.show_error, ended=lambda: self.activity.emit(""))

        def done(volume: Volume) -> None:
            name = unused(volume.name, [layer.volume.name for layer in study.layers])
            self._scene.add_result(study, Layer(replace(volume, name=name), replace(original.look), opacity=0.5))

        UndersamplingDialog(self._window, original.volume, start).open()
