"""Each map's mean and deviation in the labels on show."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from mrigui.engine.parameter_maps import Spread
from mrigui.gui.saving import Saver
from mrigui.gui.scene import Scene
from mrigui.gui.viewer.readout import number
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, fit_columns, swatch, table
from mrigui.gui.widgets.layouts import column, row
from mrigui.scans.labels import label_colours
from mrigui.workspace.labelling import start_labels


class RegionPage(QWidget):
    """A table with one line for each structure of the labels on show."""

    brush_wanted = Signal()

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene = scene
        self._saver = saver
        self._counted_for: object = None
        self.table = table("Region")
        self.draw_button = button("Draw a new region", self._start_region, "brush")
        self.csv_button = button("Save CSV…", self._ask_for_csv)
        self.setLayout(column(self.table, row(self.draw_button, self.csv_button), margin=8))
        scene.rearranged.connect(self._refresh)

    def _start_region(self) -> None:
        workspace = self._scene.workspace
        patient = workspace.patient
        if not patient:
            return
        labels = patient.editable
        if labels is None:
            labels = start_labels(workspace, patient, patient.scan_of(patient.selected), as_regions=True)
        workspace.set_brush(replace(workspace.brush, label=int(labels.volume.voxels.max()) + 1))
        self.brush_wanted.emit()

    def _refresh(self) -> None:
        patient = self._scene.patient
        if not patient or not patient.selected.computation or not patient.selected.maps:
            return
        maps = patient.selected.maps
        labels = patient.editable
        state = (patient.selected.computation.id, labels.revision if labels else None)
        if state == self._counted_for:
            return
        self._counted_for = state
        regions = maps.regions(labels.volume) if labels else []
        colours = label_colours(labels.volume, [region.label for region in regions]) if labels else {}
        self.table.clear()
        self.table.setColumnCount(1)
        self.table.setHeaderLabels(["Region", *maps.titles])
        for region in regions:
            line = QTreeWidgetItem(self.table, [region.name, *map(_spread_text, region.spreads)])
            line.setIcon(0, swatch(colours[region.label]))
        fit_columns(self.table)
        self.csv_button.setEnabled(bool(regions))

    def _ask_for_csv(self) -> None:
        patient = self._scene.patient
        if patient and patient.selected.maps and patient.editable:
            save = partial(self._saver.save_table, patient.selected.maps.table(patient.editable.volume))
            name = f"{patient.file_name(patient.editable)}_regions"
            preferences.ask_to_save(self, "Save the statistics", "save", name, ".csv", save)


def _spread_text(spread: Spread) -> str:
    deviation = np.format_float_positional(spread.deviation, 2, fractional=False, trim="-")
    return f"{number(spread.mean)} ± {deviation}"
