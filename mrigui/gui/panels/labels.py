"""The panel of a label map: its legend and findings, and the brush's settings."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QWidget

from mrigui.gui.panels.brush_options import BrushOptions
from mrigui.gui.panels.findings_table import FindingsTable
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, heading, label
from mrigui.gui.widgets.layouts import STRETCH, Flowing, column, row
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.measures.finding import Finding
from mrigui.scans.measures.findings import Findings, findings_of
from mrigui.scans.measures.structures import point_in
from mrigui.workspace import labelling
from mrigui.workspace.items import Item

_QUICK_VOXELS = 1_000_000
"""A larger label map is measured in the background after an edit, so that the next stroke need not wait."""
_BRUSH_MILLIMETRES = (0.1, 60)


class _Listed(NamedTuple):
    """The label map that the table shows."""

    patient_id: str
    item_id: str
    revision: str


class LabelsPanel(QWidget):
    """Lists the findings of the labels that the brush paints on."""

    diameter_clicked = Signal(object)

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self._saver = saver
        self._listed: _Listed | None = None
        self._measuring: Worker | None = None
        self.table = FindingsTable()
        self.table.label_chosen.connect(self._give_to_brush)
        self.table.finding_clicked.connect(self._go_to)
        self.table.diameter_clicked.connect(self.diameter_clicked)
        self.table.renamed.connect(self._rename)
        self.cautions = label(role="muted", wrap=True)
        self._title = heading("Labels")
        self._title.setToolTip("Click a structure to go to it and to paint with it. Double-click to rename it.")
        self.contours = QCheckBox("Contours")
        self.contours.clicked.connect(self._outline)
        self.brush = QDoubleSpinBox(decimals=1, suffix=" mm")
        self.brush.setRange(*_BRUSH_MILLIMETRES)
        self.brush.setValue(self._workspace.brush.diameter)
        self.brush.valueChanged.connect(self._resize_brush)
        self.options = BrushOptions(scene)
        self.new_button = button("New label", self._add_label)
        self.csv_button = button("Save CSV…", self._ask_for_csv)
        self.collect_button = button("Add to training set…", self._ask_for_training_set)
        top = row(self._title, STRETCH, self.contours, label("Brush", "muted"), self.brush)
        buttons = row(self.new_button, self.csv_button, self.collect_button)
        parts = Flowing(column(self.table), column(self.cautions, self.options, buttons))
        self.setLayout(column(top, parts, margin=8))
        scene.rearranged.connect(self._refresh)
        scene.chosen.connect(lambda: self.table.mark_label(self._workspace.brush.label))

    def _refresh(self) -> None:
        patient = self._scene.patient
        labels = patient.editable if patient else None
        self.setEnabled(labels is not None)
        self.contours.setChecked(bool(patient and labels and patient.look_of(labels).outlined))
        listed = _Listed(patient.id, labels.id, labels.revision) if patient and labels else None
        if listed == self._listed:
            return
        is_edit = listed and self._listed and listed.item_id == self._listed.item_id
        self._listed = listed
        if not is_edit:
            self.table.scrollToTop()
        if not labels:
            self._show(None, None)
        elif not is_edit or labels.volume.voxels.size <= _QUICK_VOXELS:
            self._show(findings_of(labels.volume, labels.found), labels)
        elif not self._measuring:
            self._measure_in_background(labels)

    def _measure_in_background(self, labels: Item) -> None:
        """Measure a copy, since the user may paint on. If they do, start again."""
        listed = self._listed
        volume = replace(labels.volume, voxels=labels.volume.voxels.copy(order="K"))

        def done(findings: Findings) -> None:
            if listed == self._listed:
                self._show(findings, labels)

        def ended() -> None:
            self._measuring = None
            self._title.setText("LABELS")
            patient = self._scene.patient
            if listed != self._listed and patient and patient.editable:
                self._measure_in_background(patient.editable)

        self._title.setText("MEASURING…")
        self._measuring = Worker(
            self, lambda *_: findings_of(volume, labels.found), done, self._saver.report, ended=ended
        )

    def _show(self, findings: Findings | None, labels: Item | None) -> None:
        self.table.show_findings(findings, labels.volume if labels else None)
        self.cautions.setText(self.table.cautions)
        self.cautions.setVisible(bool(self.table.cautions))
        if self.table.labels and self._workspace.brush.label not in self.table.labels:
            self._give_to_brush(min(self.table.labels))
        self.table.mark_label(self._workspace.brush.label)

    def _give_to_brush(self, value: int) -> None:
        self._workspace.set_brush(replace(self._workspace.brush, label=value))

    def _resize_brush(self, diameter: float) -> None:
        self._workspace.set_brush(replace(self._workspace.brush, diameter=diameter))

    def _go_to(self, finding: Finding) -> None:
        patient = self._scene.patient
        point = finding.position
        if point is None and patient and patient.editable:
            point = point_in(patient.editable.volume, *finding.values)
        if point is not None:
            self._workspace.move_to(point)

    def _rename(self, value: int, name: str) -> None:
        # Later, since renaming lists the structures anew, and Qt is still editing this line.
        if self._listed:
            rename = partial(self._name_label, self._listed, value, name)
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
