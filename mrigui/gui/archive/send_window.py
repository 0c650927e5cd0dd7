"""The window that shows what will go to a node, and sends it."""

from dataclasses import dataclass, field

import pydicom
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QListWidget, QWidget

from mrigui.clinic.archive.node import Node
from mrigui.clinic.archive.node_list import NONE_SET_UP
from mrigui.clinic.archive.sending import send
from mrigui.engine.control import Control
from mrigui.files import scratch_folder
from mrigui.gui.archive.activity import Activity
from mrigui.gui.archive.node_choice import NodeChoice
from mrigui.gui.clinic.dicom_export import OVERLAYS_PREFERENCE, can_export, dicom_writer, exportable
from mrigui.gui.saving import DicomWriter
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, label, without_default_button
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import column, row
from mrigui.gui.widgets.messages import MessageBar
from mrigui.scans.opening import Progress
from mrigui.workspace.items import Item
from mrigui.workspace.marks import Mark
from mrigui.workspace.patient import OpenPatient

_EVERYTHING = "All results, the measurements and the report"
_ONLY_ONE = "Only the result in front"
_CANCELLED = "Cancelled. What had arrived stays on the node, and Send completes it."


@dataclass
class _Parcel:
    """The DICOM objects of one state of a patient's work.

    They are made once, so a second try has the same UIDs, and completes the series that the first one began.
    """

    patient_id: str
    content: object
    """What tells this state from every other."""
    write: DicomWriter
    instances: list[pydicom.Dataset] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def send_to(self, node: Node, control: Control, progress: Progress) -> None:
        if not self.instances:
            progress("Writing DICOM")
            with scratch_folder() as folder:
                exported = self.write(folder, control)
                instances: list[pydicom.Dataset] = [pydicom.dcmread(path) for path in exported.files]
            control.check()  # the next try may have made its own meanwhile
            self.instances = instances
            self.notes = exported.notes
        send(node, self.instances, progress)


class SendWindow(QDialog):
    """Sends the work of the patient on show, as it was when the window opened. It stays open if that fails."""

    sent = Signal(str)
    """A sentence on what arrived."""

    def __init__(self, parent: QWidget, scene: Scene, main_messages: MessageBar) -> None:
        super().__init__(parent)
        self.setWindowTitle("Send to the PACS")
        self.resize(560, 380)
        self._workspace = scene.workspace
        self._main_messages = main_messages
        self._patient: OpenPatient | None = None
        self._parcel: _Parcel | None = None
        self.messages = MessageBar()
        self.activity = Activity(self.messages)
        self.who = label(role="strong", wrap=True)
        self.nodes = NodeChoice(self.messages)
        self.extent = Choice()
        self.overlays = QCheckBox("Labels as colour images too, for archives that cannot show a SEG")
        self.contents = QListWidget()
        self.send_button = button("Send", self._send, "send-outline", "primary")
        self._lay_out()
        self.extent.activated.connect(self._list_contents)
        self.overlays.clicked.connect(lambda is_on: preferences.remember(OVERLAYS_PREFERENCE, is_on))
        self.activity.changed.connect(self._show_buttons)
        self.activity.cancel_button.clicked.connect(lambda: self.activity.say(_CANCELLED))
        scene.rearranged.connect(self._drop_closed_parcel)

    def _lay_out(self) -> None:
        self.contents.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        head = row(self.who, label("to"), self.nodes)
        head.setStretch(0, 1)
        foot = row(self.activity, self.send_button)
        foot.setStretch(0, 1)
        choices = (self.extent, self.contents, self.overlays)
        self.setLayout(column(self.messages, head, *choices, foot, margin=10, spacing=8))
        without_default_button(self)

    def ask(self, patient: OpenPatient, node_name: str, only_one: bool) -> None:
        """Open on a patient's work, with the node of this name or, with no name, the one that was used last."""
        self.messages.clear()
        self.nodes.reload(node_name or self.nodes.currentText())
        if not self.nodes.node:
            self._main_messages.show_error(self.messages.lines[0] if self.messages.lines else NONE_SET_UP)
            return
        self._patient = patient
        is_hidden = self._workspace.options.hide_patient
        self.who.setText("Patient hidden" if is_hidden else f"{patient.identity.name}  ·  ID {patient.identity.id}")
        self.extent.clear()
        self.extent.addItems([_EVERYTHING, _ONLY_ONE] if can_export(patient.in_front) else [_EVERYTHING])
        self.extent.setCurrentText(_ONLY_ONE if only_one else _EVERYTHING)
        self.overlays.setChecked(preferences.flag(OVERLAYS_PREFERENCE, True))
        self.activity.say("Each becomes a new series in the study that it was made from.")
        self._list_contents()
        self.open()

    def done(self, result: int) -> None:
        if self.activity.is_busy and result == QDialog.DialogCode.Rejected:
            self.activity.cancel()
            self._main_messages.show_notes([f"Sending: {_CANCELLED}"])
        self._patient = None
        super().done(result)

    @property
    def _sends_everything(self) -> bool:
        return self.extent.currentText() == _EVERYTHING

    def _items(self, patient: OpenPatient) -> list[Item]:
        return exportable(patient) if self._sends_everything else [patient.in_front]

    def _list_contents(self) -> None:
        if patient := self._patient:
            items = self._items(patient)
            self.contents.clear()
            self.contents.addItems([_line_of(patient, item) for item in items])
            if self._sends_everything:
                self.contents.addItems([*(each.name for each in patient.measurements), "The report"])
            self.overlays.setVisible(any(item.is_labels for item in items))

    def _show_buttons(self) -> None:
        for control in (self.nodes, self.extent, self.overlays, self.send_button):
            control.setEnabled(not self.activity.is_busy)

    def _send(self) -> None:
        patient = self._patient
        node = self.nodes.node
        assert patient is not None
        assert node is not None
        items = self._items(patient)
        parcel = self._parcel_of(patient, items)

        def done(_: None) -> None:
            self._workspace.mark_saved([item for item in items if not item.volume.raw])
            self._main_messages.show_notes(parcel.notes)
            count = len({instance.SeriesInstanceUID for instance in parcel.instances})
            self.sent.emit(f"Sent {count} series to {node.name}: all {len(parcel.instances)} images arrived")
            self.accept()

        self.messages.clear()
        self.activity.say("")
        self.activity.start(lambda control, progress: parcel.send_to(node, control, progress), done)

    def _parcel_of(self, patient: OpenPatient, items: list[Item]) -> _Parcel:
        """The last parcel if nothing has changed since it was made, and otherwise a new one."""
        only = None if self._sends_everything else patient.in_front
        marks = None if only else [mark.revision for mark in patient.marks_of(Mark)]
        content = ([item.revision for item in items], marks, self.overlays.isChecked())
        if not (self._parcel and (self._parcel.patient_id, self._parcel.content) == (patient.id, content)):
            write = dicom_writer(patient, self._workspace.options, self.overlays.isChecked(), only)
            self._parcel = _Parcel(patient.id, content, write)
        return self._parcel

    def _drop_closed_parcel(self) -> None:
        if self._parcel and self._parcel.patient_id not in self._workspace.patients:
            self._parcel = None


def _line_of(patient: OpenPatient, item: Item) -> str:
    """An item in the list: its name, its visit, and whether it has warnings."""
    warning = "with a warning" if len(item.warnings) == 1 else f"with {len(item.warnings)} warnings"
    return "  ·  ".join(filter(None, [item.name, patient.visit_of(item).title, warning if item.warnings else ""]))
