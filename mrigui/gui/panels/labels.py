"""The panel of a label map: its legend and volumes, and the brush's settings."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QTreeWidgetItem, QWidget

from mrigui.files import unused
from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, swatch, table
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.scans.labels import MAX_LABEL, label_colour
from mrigui.scans.measures.structures import Structure, point_in, structures

_NAME = 0


class LabelsPanel(QWidget):
    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene, self._saver = scene, saver
        self._structures: list[Structure] = []
        self._counted: object = None
        self.table = table("Structure", "Label", "mL")
        self.table.setToolTip("Click a structure to go to it and to paint with it. Double-click to rename it.")
        self.table.itemClicked.connect(self._go_to)
        self.table.itemDoubleClicked.connect(lambda item: self.table.editItem(item, _NAME))
        self.table.currentItemChanged.connect(self._choose)
        self.table.itemChanged.connect(self._rename)
        self.contours, self.brush = QCheckBox("Contours"), QDoubleSpinBox()
        self.contours.clicked.connect(self._outline)
        self.brush.setRange(0.1, 60)
        self.brush.setDecimals(1)
        self.brush.setSuffix(" mm")
        self.brush.setValue(scene.brush_diameter)
        self.brush.valueChanged.connect(partial(setattr, scene, "brush_diameter"))
        self.new_button = button("New label", self._add_label)
        self.csv_button = button("Save CSV…", self._ask_for_csv)
        self.collect_button = button("Add to training set…", self._ask_for_training_set)
        top = row(heading("Labels"), STRETCH, self.contours, label("Brush", "muted"), self.brush)
        self.setLayout(column(top, self.table, row(self.new_button, self.csv_button, self.collect_button), margin=8))
        scene.rearranged.connect(self._refresh)

    @property
    def _layer(self) -> Layer | None:
        return self._scene.study.editable if self._scene.study else None

    def _refresh(self) -> None:
        layer = self._layer
        self.setEnabled(layer is not None)
        if (state := layer and (layer, layer.revision, layer.volume)) == self._counted:
            return
        self._counted, self._structures = state, structures(layer.volume) if layer else []
        values = [structure.value for structure in self._structures]
        with QSignalBlocker(self.table):
            self.table.clear()
            for structure in self._structures:
                volume = f"{structure.millilitres:.2f}" if np.isfinite(structure.millilitres) else "spacing unknown"
                item = QTreeWidgetItem(self.table, [structure.name, str(structure.value), volume])
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
                item.setIcon(_NAME, swatch(label_colour(structure.value)))
        if layer and values:
            chosen = values.index(self._scene.brush_value) if self._scene.brush_value in values else 0
            self.table.setCurrentIndex(self.table.model().index(chosen, _NAME))
            self.contours.setChecked(layer.outlined)
        fit_columns(self.table)

    def _value_of(self, item: QTreeWidgetItem) -> int:
        return self._structures[self.table.indexOfTopLevelItem(item)].value

    def _choose(self, item: QTreeWidgetItem | None) -> None:
        if item:
            self._scene.brush_value = self._value_of(item)

    def _go_to(self, item: QTreeWidgetItem) -> None:
        if self._layer and (point := point_in(self._layer.volume, self._value_of(item))) is not None:
            self._scene.move_to(point)

    def _name(self, layer: Layer, value: int, name: str) -> None:
        names = {structure.value: structure.name for structure in self._structures if structure.value != value}
        names[value] = unused(name.strip() or f"label {value}", [*names.values(), "background"])
        layer.volume = replace(layer.volume, labels=dict(sorted(names.items())))

    def _rename(self, item: QTreeWidgetItem) -> None:
        if self._layer:
            self._name(self._layer, self._value_of(item), item.text(_NAME))
            QTimer.singleShot(0, self, self._refresh)  # the row is still being edited

    def _add_label(self) -> None:
        if self._layer:
            self._scene.brush_value = min(MAX_LABEL, 1 + max((each.value for each in self._structures), default=0))
            self._name(self._layer, self._scene.brush_value, "")
            self._refresh()

    def _outline(self, on: bool) -> None:
        if self._layer:
            self._layer.outlined = on
            self._scene.rearranged.emit()

    def _ask_for_csv(self) -> None:
        if layer := self._layer:
            save = partial(self._saver.save_volumes, layer)
            preferences.ask_to_save(self, "Save the volumes", "save", f"{layer.file_name}_volumes", ".csv", save)

    def _ask_for_training_set(self) -> None:
        if (layer := self._layer) and self._scene.study:
            add = partial(self._saver.add_to_training_set, layer, self._scene.study.base)
            preferences.ask_folder(self, "Choose a training set, or an empty folder to start one", "training_set", add)
