"""Simulating another measurement from the scan on show, with whichever simulator a task supplies."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QWidget

from mrigui.engine.control import Control
from mrigui.engine.settings import Settings
from mrigui.engine.simulator import AnySimulator
from mrigui.errors import UserError
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.forms import SettingsForm
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.gui.widgets.workers import Emit, Worker
from mrigui.scans.volume import Volume
from mrigui.workspace.scans import add_simulation
from mrigui.workspace.workspace import Workspace


class SimulationDialog(QDialog):
    """Asks for a simulator's settings, and stays open until they are valid."""

    def __init__(
        self, parent: QWidget, simulator: AnySimulator, scan: Volume, start: Callable[[Settings], None]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(simulator.verb)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self._simulator = simulator
        self._scan = scan
        self._start = start
        self.messages = MessageBar()
        self.form = SettingsForm(simulator.settings, leave_out=simulator.idle_settings(scan), fold=False)
        self.form.show_settings(simulator.first_offer(scan))
        self.start_button = button(simulator.verb, self._accept, role="primary")
        about = label(f"{scan.name}\n{simulator.about}", wrap=True)
        buttons = row(STRETCH, button("Cancel", self.reject), self.start_button)
        self.setLayout(column(about, self.form, self.messages, buttons, margin=12, spacing=10))
        self.start_button.setDefault(True)

    def _accept(self) -> None:
        self.messages.clear()
        try:
            settings = self._simulator.settings.parse(self.form.values())
            self._simulator.check(self._scan, settings)
        except UserError as error:
            self.messages.show_error(str(error))
            return
        self._start(settings)
        self.accept()


class Simulations(QObject):
    """Opens a simulator's dialog, and runs it in the background."""

    activity = Signal(str)

    def __init__(self, window: QWidget, workspace: Workspace, messages: MessageBar) -> None:
        super().__init__(window)
        self._window = window
        self._workspace = workspace
        self._messages = messages

    def ask(self, simulator: AnySimulator) -> None:
        patient = self._workspace.patient
        if not patient:
            return
        try:
            original = patient.scan_of(patient.selected).checked()
        except UserError as error:
            self._messages.show_error(str(error))
            return

        def start(settings: Settings) -> None:
            def work(control: Control, _emit: Emit) -> Volume:
                return simulator.simulate(original.volume, settings, control)

            done = partial(add_simulation, self._workspace, patient.id, original.id)
            self.activity.emit("Simulating…")
            Worker(self, work, done, self._messages.show_error, ended=lambda: self.activity.emit(""))

        SimulationDialog(self._window, simulator, original.volume, start).open()
