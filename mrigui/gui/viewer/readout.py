"""The status bar's text: the position and the values there."""

import numpy as np

from mrigui.gui.viewer.layers import Layer
from mrigui.gui.viewer.scene import Study
from mrigui.scans.geometry.sections import value_at
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array


def readout(study: Study, world: Array) -> str:
    volume, look, scale = study.base.volume, study.windowed.look, study.windowed.shown_per_stored
    if volume.oriented and volume.calibrated:
        sides = (f"{'RAS'[axis] if at >= 0 else 'LPI'[axis]} {abs(at):.1f}" for axis, at in enumerate(world))
        place = "  ".join(sides) + " mm"
    else:
        place = "voxel " + ", ".join(f"{round(index)}" for index in volume.to_index(world))
    values = {layer: text for layer in study.drawn if (text := _value(layer, world, study.frame))}
    if study.compared in values and study.base in values:
        values[study.base] += f" → {values.pop(study.compared)}"
    named = [f"{'value' if layer is study.base else layer.volume.name} {text}" for layer, text in values.items()]
    return "      ".join([place, *named, f"W {number(scale * look.width)}  L {number(scale * look.level)}"])


def number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e8 else f"{value:.4g}"


def _value(layer: Layer, world: Array, frame: int) -> str:
    value = value_at(layer.volume, world, frame)
    if value is None or (not layer.complete and np.isnan(value).any()):
        return ""
    if (volume := layer.volume).kind is Kind.STEPS:
        first = frame - frame % volume.steps
        taken = (value_at(volume, world, first + step) for step in range(volume.steps))
        return " → ".join(volume.labels[action.item()] for action in taken if action is not None)
    if layer.is_labels:
        return layer.volume.labels.get(value.item(), number(value.item())) if value not in (0, PENDING) else ""
    unit = " ms" * (layer.shown_per_stored > 1)
    return ", ".join(number(layer.shown_per_stored * float(band)) for band in value.reshape(-1)) + unit
