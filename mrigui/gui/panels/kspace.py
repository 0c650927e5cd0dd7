"""The panel of raw data: its k-space and mask, the meaning of its axes, and a simulation's scores."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTreeWidgetItem, QWidget

from mrigui.engine.events import Picture
from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Scene
from mrigui.gui.widgets.basics import button, fit_columns, heading, label, table
from mrigui.gui.widgets.forms import Choice
from mrigui.gui.widgets.layouts import STRETCH, column, holding, row
from mrigui.gui.widgets.preview import Preview
from mrigui.scans.kspace import KSpace, mask_of
from mrigui.tasks.kspace.inputs import why_not_a_reference
from mrigui.tasks.kspace.task import METRICS

_SCORES = ("psnr", "ssim", "nmse")
_DECADES = 4


def raw_layer(layer: Layer) -> Layer | None:
    return next((each for each in (layer, layer.source) if each and each.volume.raw), None)


class KSpacePanel(QWidget):
    axes_chosen = Signal(object, object)
    undersampling_wanted = Signal()

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._drawn: object = None
        self.summary, self.preview = label(), Preview()
        self.axes = Choice()
        self.axes.setPlaceholderText("Which axis holds the coils?")
        self.axes.activated.connect(self._choose_axes)
        self._axes_row = holding(row(label("Axes", "muted"), self.axes))
        self.axes.setMinimumContentsLength(22)
        self.scores = table("", *(METRICS[name].title for name in _SCORES))
        self.undersample_button = button("Undersample…", self.undersampling_wanted.emit)
        top = row(heading("k-space"), STRETCH, self.undersample_button)
        layout = column(top, self.summary, self._axes_row, self.scores, self.preview, margin=8)
        layout.setStretch(4, 1)
        self.setLayout(layout)
        scene.rearranged.connect(self._refresh)
        for signal in (scene.moved_lately, scene.changed):
            signal.connect(self._draw)

    @property
    def _layer(self) -> Layer | None:
        return raw_layer(self._scene.study.selected) if self._scene.study else None

    def _refresh(self) -> None:
        study, layer = self._scene.study, self._layer
        if study and layer and (raw := layer.volume.raw):
            self.summary.setText(raw.describe())
            self.undersample_button.setVisible(raw.settled and not why_not_a_reference(layer.volume))
            self._axes_row.setVisible(len(raw.readings) > 1)
            self.axes.clear()
            self.axes.addItems([_spelt_out(raw, reading) for reading in raw.readings])
            self.axes.setCurrentIndex(raw.readings.index(raw.axes) if raw.settled and raw.readings else -1)
            shown = [result for result in study.drawn if result.source is layer]
            self._show_scores(shown[-1].provenance if shown else {})
        self._draw()

    def _show_scores(self, record: Mapping[str, object]) -> None:
        found = record.get("Found")
        scores = found.get("scores", {}) if isinstance(found, dict) else {}
        self.scores.clear()
        for title, values in zip((str(record.get("Model")), "zero-filling"), scores.values(), strict=False):
            QTreeWidgetItem(self.scores, [title, *(METRICS[name].format(values[name]) for name in _SCORES)])
        fit_columns(self.scores, padding=2)
        self.scores.setFixedHeight(self.scores.header().sizeHint().height() + 2 * self.scores.sizeHintForRow(0) + 6)
        self.scores.setVisible(bool(scores))

    def _choose_axes(self, index: int) -> None:
        if (layer := self._layer) and layer.volume.raw:
            self.axes_chosen.emit(layer, layer.volume.raw.readings[index])

    def _draw(self) -> None:
        study, layer = self._scene.study, self._layer
        if not study or not layer or not (raw := layer.volume.raw):
            self._drawn = None
            return
        index = round(raw.axis_order(layer.volume.shape).index(layer.volume.to_index(study.position))[0])
        frames, slices = raw.samples.shape[:2]
        place = min(study.frame, frames - 1), min(max(index, 0), slices - 1)
        if (raw, place) != self._drawn:
            self._drawn, coils = (raw, place), raw.samples[place]
            # The readout runs across, as it does in the image.
            levels = np.log10(np.abs(coils).max(axis=0).T + np.float32(1e-37))
            magnitude = Picture(levels[::-1], levels.max() - _DECADES, levels.max())
            self.preview.show_row({"Log magnitude": magnitude, "Mask": Picture(mask_of(coils).T[::-1], 0, 1.2)})


def _spelt_out(raw: KSpace, axes: tuple[str, ...]) -> str:
    sizes = dict(zip(axes, raw.stored.shape, strict=True))
    return ", ".join(
        f"{size} {name}{'s' * (name not in ('readout', 'phase'))}" for name, size in sizes.items() if size > 1
    )
