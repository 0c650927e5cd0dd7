"""The panel of a label map: its legend and volumes, and the brush's settings."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QTreeWidgetItem, QWidget

from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, swatch, table
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.labels import label_colour
from mrigui.scans.measures.structures import point_in, structures
from mrigui.workspace import labelling
from mrigui.workspace.items import Item

_NAME_COLUMN = 0
_LABEL_COLUMN = 1
_BRUSH_MILLIMETRES = (0.1, 60)


class _Listed(NamedTuple):
    """The label map that the table shows."""

    patient_id: str
    item_id: str
    revision: str


class LabelsPanel(QWidget):
    """Lists the structures of the labels that the brush paints on."""

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self._saver = saver
        self._listed: _Listed | None = None
        self.table = table("Structure", "Label", "mL")
        self.table.setToolTip("Click a structure to go to it and to paint with it. Double-click to rename it.")
        self.table.itemClicked.connect(self._go_to)
        self.table.itemDoubleClicked.connect(lambda line: self.table.editItem(line, _NAME_COLUMN))
        self.table.currentItemChanged.connect(self._give_to_brush)
        self.table.itemChanged.connect(self._rename)
        self.contours = QCheckBox("Contours")
        self.contours.clicked.connect(self._outline)
        self.brush = QDoubleSpinBox(decimals=1, suffix=" mm")
        self.brush.setRange(*_BRUSH_MILLIMETRES)
        self.brush.setValue(self._workspace.brush.diameter)
        self.brush.valueChanged.connect(self._resize_brush)
        self.new_button = button("New label", self._add_label)
        self.csv_button = button("Save CSV…", self._ask_for_csv)
        self.collect_button = button("Add to training set…", self._ask_for_training_set)
        top = row(heading("Labels"), STRETCH, self.contours, label("Brush", "muted"), self.brush)
        self.setLayout(column(top, self.table, row(self.new_button, self.csv_button, self.collect_button), margin=8))
        scene.rearranged.connect(self._refresh)

    def _refresh(self) -> None:
        patient = self._scene.patient
        labels = patient.editable if patient else None
        self.setEnabled(labels is not None)
        self.contours.setChecked(bool(patient and labels and patient.look_of(labels).outlined))
        listed = _Listed(patient.id, labels.id, labels.revision) if patient and labels else None
        if listed != self._listed:
            self._listed = listed
            self._list_structures(labels)

    def _list_structures(self, labels: Item | None) -> None:
        lines = {}
        with QSignalBlocker(self.table):
            self.table.clear()
            for structure in structures(labels.volume) if labels else []:
                size = f"{structure.millilitres:.2f}" if np.isfinite(structure.millilitres) else "spacing unknown"
                line = QTreeWidgetItem(self.table, [structure.name, str(structure.value), size])
                line.setFlags(line.flags() | Qt.ItemFlag.ItemIsEditable)
                line.setIcon(_NAME_COLUMN, swatch(label_colour(structure.value)))
                lines[structure.value] = line
        if lines:
            self.table.setCurrentItem(lines.get(self._workspace.brush.label, lines[min(lines)]))
        fit_columns(self.table)

    def _give_to_brush(self, line: QTreeWidgetItem | None) -> None:
        if line:
            self._workspace.set_brush(replace(self._workspace.brush, label=_label_of(line)))

    def _resize_brush(self, diameter: float) -> None:
        self._workspace.set_brush(replace(self._workspace.brush, diameter=diameter))

    def _go_to(self, line: QTreeWidgetItem) -> None:
        patient = self._scene.patient
        point = point_in(patient.editable.volume, _label_of(line)) if patient and patient.editable else None
        if point is not None:
            self._workspace.move_to(point)

    def _rename(self, line: QTreeWidgetItem) -> None:
        # Later, since renaming lists the structures anew, and Qt is still editing this line.
        if self._listed:
            rename = partial(self._name_label, self._listed, _label_of(line), line.text(_NAME_COLUMN))
            QTimer.singleShot(0, self, rename)

    def _name_label(self, listed: _Listed, value: int, name: str) -> None:
        patient = self._workspace.patients.get(listed.patient_id)
        if patient and listed.item_id in patient.items:
            labelling.name_label(self._workspace, patient, patient.items[listed.item_id], value, name)

    def _add_label(self) -> None:
        patient = self._scene.patient
        if patient and patient.editable:
            labelling.add_label(self._workspace, patient, patient.editable)

    def _outline(self, outlined: bool) -> None:
        patient = self._scene.patient
        if patient and patient.editable:
            self._workspace.set_look(patient.editable, replace(patient.look_of(patient.editable), outlined=outlined))

    def _ask_for_csv(self) -> None:
        patient = self._scene.patient
        if patient and patient.editable:
            name = f"{patient.file_name(patient.editable)}_volumes"
            save = partial(self._saver.save_volumes, patient.editable)
            preferences.ask_to_save(self, "Save the volumes", "save", name, ".csv", save)

    def _ask_for_training_set(self) -> None:
        patient = self._scene.patient
        if patient and patient.editable:
            add = partial(self._saver.add_to_training_set, patient, patient.editable)
            preferences.ask_folder(self, "Choose a training set, or an empty folder to start one", "training_set", add)


def _label_of(line: QTreeWidgetItem) -> int:
    return int(line.text(_LABEL_COLUMN))
