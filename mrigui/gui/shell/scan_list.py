"""The left panel: the open cases, the items of the one on show, how the selected item is drawn, and the marks."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QFormLayout, QSlider, QWidget

from mrigui.gui.scene import Scene
from mrigui.gui.shell.item_tree import ItemTree, remarks_on
from mrigui.gui.shell.mark_list import MarkList
from mrigui.gui.viewer.colours import COLOUR_MAPS
from mrigui.gui.widgets.basics import heading, label
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import column
from mrigui.scans.volume import Kind, Volume
from mrigui.workspace.patient import OpenPatient

_TIMES = {"TR": "RepetitionTime", "TE": "EchoTime", "TI": "InversionTime"}


class ScanList(QWidget):
    """The list of items with what stands above and below it."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._workspace = scene.workspace
        self.cases = Choice()
        self.cases.activated.connect(lambda index: self._workspace.show_patient(self.cases.itemData(index)))
        self.tree = ItemTree(scene)
        self.details = label(role="muted", wrap=True)
        self.notes = label(role="warning", wrap=True)
        self.opacity = QSlider(Qt.Orientation.Horizontal)
        self.opacity.setMaximum(100)
        self.opacity.valueChanged.connect(self._set_opacity)
        self.colour_map = Choice(COLOUR_MAPS)
        self.colour_map.activated.connect(self._set_colour_map)
        form = QFormLayout()
        form.addRow(label("Opacity", "muted"), self.opacity)
        form.addRow(label("Colours", "muted"), self.colour_map)
        self.marks = MarkList(scene)
        parts = (heading("Scans"), self.cases, self.tree, self.details, self.notes, form, self.marks)
        self.setLayout(column(*parts, margin=8))
        scene.rearranged.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        patient = self._workspace.patient
        self.setEnabled(patient is not None)
        self._list_cases()
        self.details.setText(_details(patient) if patient else "")
        self.notes.setText("\n".join(remarks_on(patient.selected)) if patient else "")
        self.notes.setVisible(bool(self.notes.text()))
        if patient:
            self.cases.setCurrentIndex(self.cases.findData(patient.id))
            self._show_look(patient)

    def _list_cases(self) -> None:
        self.cases.clear()
        for number, patient in enumerate(self._workspace.patients.values(), 1):
            self.cases.addItem(f"Case {number}" if self._workspace.options.hide_patient else patient.name, patient.id)
        self.cases.setVisible(self.cases.count() > 1)

    def _show_look(self, patient: OpenPatient) -> None:
        item = patient.selected
        is_at_bottom = item is patient.base
        with QSignalBlocker(self.opacity):
            self.opacity.setValue(100 if is_at_bottom else round(100 * patient.look_of(item).opacity))
        self.opacity.setEnabled(not is_at_bottom)
        self.colour_map.setCurrentText(patient.window_of(item).colour_map)
        self.colour_map.setEnabled(item.volume.kind in (Kind.IMAGE, Kind.MAP))

    def _set_opacity(self, percent: int) -> None:
        if patient := self._workspace.patient:
            look = replace(patient.look_of(patient.selected), opacity=percent / 100)
            self._workspace.set_look(patient.selected, look)

    def _set_colour_map(self) -> None:
        if patient := self._workspace.patient:
            window = replace(patient.window_of(patient.selected), colour_map=self.colour_map.currentText())
            self._workspace.set_window(patient.selected, window)


def _details(patient: OpenPatient) -> str:
    """The selected item's size, spacing and times, and what it was made from."""
    item = patient.selected
    lines = [*item.volume.describe().rsplit(", ", 1), _times_text(item.volume)]
    if item.provenance:
        lines.append(f"Made by {item.provenance.model}")
    return "\n".join(filter(None, lines))


def _times_text(volume: Volume) -> str:
    texts = []
    for name, key in _TIMES.items():
        seconds = volume.acquisition.get(key)
        if isinstance(seconds, int | float) and seconds:
            texts.append(f"{name} {1000 * seconds:.4g} ms")
    return ", ".join(texts)
