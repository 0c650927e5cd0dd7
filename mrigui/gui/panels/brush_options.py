"""The part of the labels' panel that says what the brush and the Grow tool may change."""

from dataclasses import replace

import numpy as np
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QWidget

from mrigui.errors import UserError
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import button, label
from mrigui.gui.widgets.layouts import STRETCH, column, row
from mrigui.workspace import corrections

_LARGEST_INTENSITY = 1e9
_SHARE_OF_WINDOW = 0.15
"""A new range reaches this share of the window's width to each side of the value under the crosshair."""
_SIGNIFICANT_DIGITS = 3


class BrushOptions(QWidget):
    """The brush's range of intensities, whether it spares other labels, and the button that fills between slices."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._workspace = scene.workspace
        self.keeps_to_range = QCheckBox("Only values")
        self.keeps_to_range.setToolTip(
            "The brush and the eraser change only voxels in this range. It starts around the value under the crosshair."
        )
        self.keeps_to_range.clicked.connect(self._switch_range)
        self.low = self._range_end()
        self.high = self._range_end()
        self.spares_others = QCheckBox("Spare other labels")
        self.spares_others.clicked.connect(self._spare)
        self.fill_button = button("Fill between slices", self._fill)
        self.fill_button.setToolTip("Paint the label on every few slices, then fill the slices between them.")
        self.problem = label(role="muted", wrap=True)
        limits = row(self.keeps_to_range, self.low, label("to", "muted"), self.high)
        self.setLayout(column(limits, row(self.spares_others, STRETCH, self.fill_button), self.problem))
        scene.chosen.connect(self._show_brush)
        scene.rearranged.connect(self.problem.hide)
        self.problem.hide()
        self._show_brush()

    def _range_end(self) -> QDoubleSpinBox:
        end = QDoubleSpinBox(decimals=0)
        end.setKeyboardTracking(False)
        end.setRange(-_LARGEST_INTENSITY, _LARGEST_INTENSITY)
        end.setMinimumWidth(60)
        end.valueChanged.connect(self._use_typed_range)
        return end

    def _show_brush(self) -> None:
        brush = self._workspace.brush
        self.spares_others.setChecked(brush.spares_others)
        self.keeps_to_range.setChecked(brush.intensities is not None)
        ends = brush.intensities or (0, 0)
        magnitude = int(np.floor(np.log10(max(map(abs, ends)) or 100)))
        decimals = max(0, _SIGNIFICANT_DIGITS - 1 - magnitude)
        for end, value in zip((self.low, self.high), ends, strict=True):
            end.blockSignals(True)
            end.setEnabled(brush.intensities is not None)
            end.setDecimals(decimals)
            end.setSingleStep(10.0**-decimals)
            end.setValue(value)
            end.blockSignals(False)

    def _switch_range(self, is_on: bool) -> None:
        self._set_range(self._range_at_crosshair() if is_on else None)

    def _range_at_crosshair(self) -> tuple[float, float] | None:
        patient = self._scene.patient
        if not patient:
            return None
        scan = patient.base
        window = patient.window_of(scan)
        [value] = corrections.intensities_at(scan, patient.display.frame, patient.display.position[None])
        middle = float(value) if np.isfinite(value) else window.level * scan.shown_per_stored
        reach = _SHARE_OF_WINDOW * window.width * scan.shown_per_stored
        return middle - reach, middle + reach

    def _use_typed_range(self) -> None:
        self._set_range((self.low.value(), self.high.value()))

    def _set_range(self, intensities: tuple[float, float] | None) -> None:
        self._workspace.set_brush(replace(self._workspace.brush, intensities=intensities))

    def _spare(self, spares: bool) -> None:
        self._workspace.set_brush(replace(self._workspace.brush, spares_others=spares))

    def _fill(self) -> None:
        patient = self._scene.patient
        if not patient or not patient.editable:
            return
        try:
            corrections.fill_between_slices(self._workspace, patient.editable)
        except UserError as error:
            self.problem.setText(str(error))
            self.problem.show()
