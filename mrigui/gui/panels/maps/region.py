"""Each map's mean and deviation in the labels on show."""

from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from mrigui.gui.shell.saving import Saver
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.readout import number
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets import preferences
from mrigui.gui.widgets.basics import button, fit_columns, swatch, table
from mrigui.gui.widgets.layouts import column, row
from mrigui.scans.labels import label_colour


class RegionPage(QWidget):
    brush_wanted = Signal()

    def __init__(self, scene: Scene, saver: Saver) -> None:
        super().__init__()
        self._scene, self._saver = scene, saver
        self._counted: object = None
        self.table, self.draw_button = table("Region"), button("Draw a new region", self._draw, "brush")
        self.csv_button = button("Save CSV…", self._ask_for_csv)
        self.setLayout(column(self.table, row(self.draw_button, self.csv_button), margin=8))
        scene.rearranged.connect(self._refresh)

    def _draw(self) -> None:
        if (study := self._scene.study) and (shown := study.selected).source:
            if not (labels := study.editable):
                study.layers.append(labels := Layer.blank_labels(shown.source))
                labels.visible = labels.outlined = True
            self._scene.brush_value = int(labels.volume.voxels.max()) + 1
            self._scene.rearranged.emit()
            self.brush_wanted.emit()

    def _refresh(self) -> None:
        study = self._scene.study
        maps, labels = (study.selected.maps, study.editable) if study else (None, None)
        if (state := (maps, labels, labels and (labels.revision, labels.volume))) == self._counted:
            return
        self._counted, regions = state, maps.regions(labels.volume) if maps and labels else []
        self.table.clear()
        self.table.setColumnCount(1)
        self.table.setHeaderLabels(["Region", *(maps.titles if maps else ())])
        for region in regions:
            cells = (
                f"{number(mean)} ± {np.format_float_positional(deviation, 2, fractional=False, trim='-')}"
                for mean, deviation in region.spreads
            )
            QTreeWidgetItem(self.table, [region.name, *cells]).setIcon(0, swatch(label_colour(region.label)))
        fit_columns(self.table)
        self.csv_button.setEnabled(bool(regions))

    def _ask_for_csv(self) -> None:
        if (study := self._scene.study) and (maps := study.selected.maps) and (labels := study.editable):
            save = partial(self._saver.save_table, maps.table(labels.volume))
            preferences.ask_to_save(self, "Save the statistics", "save", f"{labels.file_name}_regions", ".csv", save)
