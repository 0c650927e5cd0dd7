"""What the views show: one case's layers, the crosshair, and how a result is compared with its source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from mrigui.gui.viewer.editing import Edits
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.widgets.pacing import Paced
from mrigui.scans.case import Case
from mrigui.scans.geometry.sections import Plane, basis_of, value_at
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array

_FLICKER_MILLISECONDS = 600


class Compare(StrEnum):
    RESULT = "Result"
    WIPE = "Wipe"
    FLICKER = "Flicker"
    DIFFERENCE = "Difference"


@dataclass(eq=False)
class Study:
    """One open case. It keeps its layers and position while another is shown."""

    name: str
    layers: list[Layer]
    base: Layer = field(init=False)
    """The scan at the bottom, which sets the planes and is a model's input."""
    selected: Layer = field(init=False)
    position: Array = field(init=False)
    frame: int = 0

    def __post_init__(self) -> None:
        self.base = self.selected = next((layer for layer in self.layers if not layer.is_labels), self.layers[0])
        self.base.visible = True
        self.position = self.base.volume.centre

    @classmethod
    def of(cls, case: Case) -> "Study":
        return cls(case.name, [Layer.of_scan(volume) for volume in case.volumes])

    @property
    def case(self) -> Case:
        """The scans, with the one on show first."""
        others = (layer for layer in self.layers if not layer.source and layer is not self.base)
        return Case(self.name, tuple(layer.volume for layer in (self.base, *others)))

    def results_of(self, scan: Layer) -> list[Layer]:
        return [layer for layer in self.layers if layer.source is scan]

    @property
    def drawn(self) -> list[Layer]:
        """From the bottom up: the scan, its restorations, other images, then labels."""
        visible = (layer for layer in self.layers if layer.visible)
        return sorted(
            visible,
            key=lambda layer: (
                layer is not self.base,
                layer.is_coded,
                layer.source is not self.base,
                layer.volume.kind is Kind.MAP,
                layer.baseline is not None,
            ),
        )

    @property
    def compared(self) -> Layer | None:
        """The result that a wipe, flicker or difference applies to."""
        restored = (layer for layer in reversed(self.drawn) if layer.source is self.base)
        images = (layer for layer in restored if layer.complete and not layer.is_labels)
        return next((layer for layer in images if layer.look is self.base.look), None)

    @property
    def editable(self) -> Layer | None:
        """The labels that the brush paints on: the selected ones, else the topmost."""
        labels = [layer for layer in self.drawn if layer.is_labels and layer.complete]
        return self.selected if self.selected in labels else labels[-1] if labels else None

    @property
    def windowed(self) -> Layer:
        """The layer whose window a drag changes."""
        return self.base if self.selected.is_coded else self.selected


class Scene(QObject):
    rearranged = Signal()
    """Another study, scan or convention, or other layers: the planes may have changed."""
    changed = Signal()
    """The pictures may have changed."""
    moved = Signal()
    moved_lately = Signal()
    """As `moved`, for what need not follow every notch of the wheel."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.studies: list[Study] = []
        self.study: Study | None = None
        self.radiological = True
        self.patient_axes = False
        self.crosshair = True
        self.smooth = True
        self.compare = Compare.WIPE
        self.wipe = 0.45  # clear of the crosshair
        self.flickered_off = False
        self.brush_diameter, self.brush_value = 4.0, 1
        self._flicker = QTimer(self, interval=_FLICKER_MILLISECONDS)
        self._flicker.timeout.connect(self._flick)
        self._lately = Paced(self, self.moved_lately.emit)

    def plane(self, view: str) -> Plane:
        basis = np.eye(3) if self.patient_axes or not self.study else basis_of(self.study.base.volume)
        return Plane.of(view, basis, self.radiological)

    def show_study(self, study: Study | None) -> None:
        if study and study not in self.studies:
            self.studies.append(study)
        self.study = study
        self.rearranged.emit()

    def close_study(self) -> None:
        if self.study:
            self.studies.remove(self.study)
            self.show_study(self.studies[-1] if self.studies else None)

    def add_scans(self, study: Study, layers: Sequence[Layer]) -> None:
        """Raises `UserError` if they are another patient's."""
        Case(study.name, (*study.case.volumes, *(layer.volume for layer in layers)))
        for layer in layers:
            layer.visible = True
        study.layers += layers
        study.selected = layers[0]
        self.show_study(study)

    def add_result(self, study: Study, layer: Layer) -> None:
        study.layers.append(layer)
        self.select(layer, study)

    def remove(self, layer: Layer, study: Study) -> None:
        """Remove a layer, with what was computed from it."""
        remaining = [other for other in study.layers if layer not in (other, other.source)]
        if not remaining:
            self.close_study()
            return
        study.layers = remaining
        for other in (other for other in remaining if other.baseline is layer):
            other.baseline = None
        if study.base not in remaining:
            study.base = next((other for other in remaining if not other.is_labels), remaining[0])
        self.select(study.selected if study.selected in remaining else study.base, study)

    def select(self, layer: Layer, study: Study) -> None:
        """A scan that was not on show replaces the one that was; labels and ticked scans go on top of it."""
        scan = layer.source or layer
        replaces = not layer.belongs_with(study.base) if layer.source else not (scan.is_labels or scan.visible)
        if scan is not study.base and replaces:
            for old in (study.base, *(result for result in study.layers if result.source)):
                old.visible &= old.belongs_with(scan)
            study.base = scan
            if value_at(scan.volume, study.position) is None:
                study.position = scan.volume.centre
        for sibling in study.results_of(scan) if layer.source else ():
            if (
                layer.volume.kind is Kind.STEPS and layer.complete
            ):  # each step's actions go over the image that they left
                sibling.visible = sibling.provenance is layer.provenance and sibling.volume.steps == layer.volume.steps
            elif sibling.region is None:  # labels from a box, such as one side of the head, go well beside others
                covering = (Kind.MAP,) if layer.volume.kind is Kind.IMAGE else ()
                sibling.visible &= sibling.volume.kind not in (layer.volume.kind, Kind.STEPS, *covering)
        study.selected, layer.visible, study.base.visible = layer, True, True
        if layer.baseline:
            layer.baseline.visible = True
        study.frame = min(study.frame, max(shown.volume.frames for shown in study.drawn) - 1)
        self.rearranged.emit()

    def move_to(self, position: Array) -> None:
        if self.study:
            self.study.position = position
            self.moved.emit()
            self._lately.ask()

    def show_frame(self, frame: int) -> None:
        if self.study:
            self.study.frame = frame
            self.changed.emit()

    def step_through_edits(self, step: Callable[[Edits, Array], None]) -> None:
        """`step` is `Edits.undo` or `Edits.redo`."""
        if self.study and (layer := self.study.editable):
            step(layer.edits, layer.volume.voxels)
            layer.revision += 1
            self.rearranged.emit()

    def set_window(self, layer: Layer, low: float, high: float) -> None:
        layer.look.low, layer.look.high = low, max(high, low + max(abs(low) * 1e-6, 1e-20))
        self.changed.emit()

    def set_compare(self, mode: Compare) -> None:
        self.compare, self.flickered_off = mode, False
        self._flicker.start() if mode is Compare.FLICKER else self._flicker.stop()
        self.changed.emit()

    def _flick(self) -> None:
        self.flickered_off = not self.flickered_off
        self.changed.emit()
