"""The panel of raw data: its k-space and mask, the meaning of its axes, and a simulation's scores."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from mrigui.engine.events import Picture
from mrigui.gui.scene import Scene
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, table
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.preview import Preview
from mrigui.gui.widgets.workers import Worker
from mrigui.scans.kspace import Axes, KSpace, mask_of
from mrigui.scans.zero_filled import read_as
from mrigui.tasks import TASKS, simulators
from mrigui.workflow.provenance import Provenance
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient
from mrigui.workspace.scans import read_another_way

_DECADES_SHOWN = 4
_MASK_WHITE = 1.2
"""The mask's ones are drawn a little darker than white."""


def raw_scan(patient: OpenPatient) -> Item | None:
    """The scan of the selected item, if that is raw data."""
    scan = patient.scan_of(patient.selected)
    return scan if scan.volume.raw else None


class KSpacePanel(QWidget):
    """Shows the k-space of the slice under the crosshair."""

    simulation_wanted = Signal(object)
    """With the `Simulator` whose button was pressed."""

    def __init__(self, scene: Scene, show_error: Callable[[str], object]) -> None:
        super().__init__()
        self._scene = scene
        self._show_error = show_error
        self._drawn_for: object = None
        self.summary = label()
        self.preview = Preview()
        self.axes = Choice()
        self.axes.setPlaceholderText("Which axis holds the coils?")
        self.axes.setMinimumContentsLength(22)
        self.axes.activated.connect(self._choose_axes)
        self._axes_row = holding(row(label("Axes", "muted"), self.axes))
        self.scores = table("")
        self.simulate_buttons = {
            simulator: button(f"{simulator.verb}…", partial(self.simulation_wanted.emit, simulator))
            for simulator in simulators()
        }
        top = row(heading("k-space"), STRETCH, *self.simulate_buttons.values())
        layout = column(top, self.summary, self._axes_row, self.scores, self.preview, margin=8)
        layout.setStretchFactor(self.preview, 1)
        self.setLayout(layout)
        scene.rearranged.connect(self._refresh)
        scene.moved_lately.connect(self._draw)
        scene.redrawn.connect(self._draw)

    def _refresh(self) -> None:
        patient = self._scene.patient
        scan = raw_scan(patient) if patient else None
        if not patient or not scan or not scan.volume.raw:
            return
        raw = scan.volume.raw
        self.summary.setText(raw.describe())
        for simulator, simulate_button in self.simulate_buttons.items():
            simulate_button.setVisible(not simulator.objection(scan.volume))
        self._axes_row.setVisible(len(raw.readings) > 1)
        self.axes.clear()
        self.axes.addItems([_spelt_out(raw, reading) for reading in raw.readings])
        self.axes.setCurrentIndex(raw.readings.index(raw.axes) if raw.settled and raw.readings else -1)
        results = [item for item in patient.drawn if patient.parent_of(item) is scan]
        self._show_scores(results[-1].provenance if results else None)
        self._draw()

    def _show_scores(self, provenance: Provenance | None) -> None:
        task = TASKS.get(provenance.task) if provenance else None
        self.scores.clear()
        self.scores.setVisible(bool(task and provenance and provenance.scores))
        if not (task and provenance and provenance.scores):
            return
        own_scores = next(iter(provenance.scores.values()))
        metrics = {name: task.metric(name) for name in own_scores}
        self.scores.setHeaderLabels(["", *(metric.title for metric in metrics.values())])
        for title, scores in zip((provenance.model, task.baseline), provenance.scores.values(), strict=False):
            QTreeWidgetItem(self.scores, [title, *(metric.format(scores[name]) for name, metric in metrics.items())])
        fit_columns(self.scores, padding=2)
        self.scores.setFixedHeight(self.scores.header().sizeHint().height() + 2 * self.scores.sizeHintForRow(0) + 6)

    def _choose_axes(self, index: int) -> None:
        patient = self._scene.patient
        scan = raw_scan(patient) if patient else None
        if not patient or not scan or not scan.volume.raw:
            return
        axes = scan.volume.raw.readings[index]
        if axes != scan.volume.raw.axes or not scan.volume.raw.settled:
            done = partial(read_another_way, self._scene.workspace, patient.id, scan.id)
            Worker(self, lambda *_: read_as(scan.volume, axes), done, self._show_error)

    def _draw(self) -> None:
        patient = self._scene.patient
        scan = raw_scan(patient) if patient else None
        if not patient or not scan or not scan.volume.raw:
            return
        raw = scan.volume.raw
        frames, slices = raw.samples.shape[:2]
        crosshair = raw.axis_order(scan.volume.shape).index(scan.volume.to_index(patient.display.position))
        place = (min(patient.display.frame, frames - 1), min(max(round(crosshair[0]), 0), slices - 1))
        if (scan.revision, place) == self._drawn_for:
            return
        self._drawn_for = (scan.revision, place)
        coils = raw.samples[place]
        # The readout runs across, as it does in the image.
        levels = np.log10(np.abs(coils).max(axis=0).T + np.float32(1e-37))
        magnitude = Picture(levels[::-1], levels.max() - _DECADES_SHOWN, levels.max())
        self.preview.show_row({"Log magnitude": magnitude, "Mask": Picture(mask_of(coils).T[::-1], 0, _MASK_WHITE)})


def _spelt_out(raw: KSpace, axes: Axes) -> str:
    """One reading of an array, such as `8 coils, 230 readout, 180 phase`."""
    parts = []
    for name, size in zip(axes, raw.stored.shape, strict=True):
        if size > 1:
            parts.append(f"{size} {name}" if name in ("readout", "phase") else f"{size} {name}s")
    return ", ".join(parts)
