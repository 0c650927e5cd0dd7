"""The status bar's text: a position, the values there, and the window."""

import numpy as np

from mrigui.scans.geometry.sections import value_at
from mrigui.scans.labels import PENDING
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_GAP = " " * 6


def readout(patient: OpenPatient, world: Array) -> str:
    """Say where a point is, which structure lies there, and what each item on show holds there."""
    base = patient.base
    structures = _structures_at(patient, world)
    others = [item for item in patient.drawn if item not in structures]
    values = {item: _value_text(item, patient.placed(item), world, patient.display.frame) for item in others}
    values = {item: text for item, text in values.items() if text}
    compared = patient.compared
    if compared and compared in values and base in values:
        values[base] += f" → {values.pop(compared)}"
    named = [f"{'value' if item is base else patient.short_name(item)} {text}" for item, text in values.items()]
    window = patient.window_of(patient.windowed)
    scale = patient.windowed.shown_per_stored
    window_text = f"W {number(scale * window.width)}  L {number(scale * window.level)}"
    return _GAP.join([place_text(base.volume, world), *dict.fromkeys(structures.values()), *named, window_text])


def _structures_at(patient: OpenPatient, world: Array) -> dict[Item, str]:
    """The name that each label map of the visit gives a point, whether that map is ticked or not."""
    names = {}
    for item in patient.items.values():
        if item.is_labels and patient.outlines(item, patient.base):
            value = value_at(patient.placed(item), world)
            if value is not None and value.item() in item.volume.labels.keys() - {0}:
                names[item] = " ".join(item.volume.labels[value.item()].split())
    return names


def number(value: float) -> str:
    """A value with four significant digits, or as a whole number where that is longer."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e8 else f"{value:.4g}"


def place_text(volume: Volume, world: Array) -> str:
    """A point in millimetres or, in a scan whose geometry is unknown, as a voxel."""
    if not (volume.oriented and volume.calibrated):
        return "voxel " + ", ".join(str(round(index)) for index in volume.to_index(world))
    sides = []
    for coordinate, positive, negative in zip(world, "RAS", "LPI", strict=True):
        sides.append(f"{positive if coordinate >= 0 else negative} {abs(coordinate):.1f}")
    return "  ".join(sides) + " mm"


def _value_text(item: Item, volume: Volume, world: Array, frame: int) -> str:
    """An item's value at a point, or nothing where it has none. `volume` is the item's, as it lies in the view."""
    value = value_at(volume, world, frame)
    if value is None or (not item.has_all_voxels and np.isnan(value).any()):
        return ""
    if volume.kind is Kind.STEPS:
        first_frame = frame - frame % volume.steps
        actions = (value_at(volume, world, first_frame + step) for step in range(volume.steps))
        return " → ".join(volume.labels[action.item()] for action in actions if action is not None)
    if item.is_labels:
        label = value.item()
        return "" if label in (0, PENDING) else volume.labels.get(label, number(label))
    bands = ", ".join(number(item.shown_per_stored * float(band)) for band in value.reshape(-1))
    return f"{bands} ms" if volume.unit == "s" else bands
