"""The picture that an item gives in a plane."""

from typing import NamedTuple

import numpy as np

from mrigui.gui.viewer import colours
from mrigui.scans.geometry.sections import Cut, Plane, basis_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind
from mrigui.scans.voxels import Array
from mrigui.workspace.display import SIGNED_COLOURS, Window
from mrigui.workspace.items import Item
from mrigui.workspace.patient import OpenPatient

_CLEAR_LEVELS = 2
"""A map is clear up to this index of its colour table, so that the scan shows through."""


def coloured_slice(patient: OpenPatient, item: Item, pixels: Array, magnification: int = 1) -> Array:
    """One slice of an item as RGBA. `magnification` is the screen's pixels to one of the slice."""
    if item.is_coded:
        return colours.coloured_labels(pixels, item.volume, patient.look_of(item).outlined, magnification)
    window = patient.window_of(item)
    if item.volume.kind is Kind.COLOUR:
        return _colour_picture(pixels, window)
    if item.volume.kind is Kind.MAP and window.colour_map != SIGNED_COLOURS:
        indices = colours.windowed(pixels, window.low, window.high)
        has_value = pixels > 0 if item.volume.unit else indices > _CLEAR_LEVELS
        return colours.coloured(indices * has_value, window.colour_map)
    is_veiled = not item.complete and item.volume.kind is Kind.IMAGE
    return colours.shaded(pixels, window.low, window.high, window.colour_map, is_veiled)


def _colour_picture(pixels: Array, window: Window) -> Array:
    bands = colours.windowed(pixels, window.low, window.high)
    alpha = np.where(bands[..., 0], 255, 0).astype(np.uint8)
    return np.dstack([bands, alpha])


def difference_picture(patient: OpenPatient, item: Item, cut: Cut, depth: float, frame: int) -> Array | None:
    """One slice of a restored image minus its baseline or its scan, as RGBA in which no change is mid-grey."""
    pixels = cut.pixels(item.volume, depth, frame)
    if pixels is None:
        return None
    other = (patient.baseline_of(item) or patient.scan_of(item)).volume
    before = cut.pixels(other, depth, frame) if other.same_grid(item.volume) else cut.resample(other, depth, frame)
    with np.errstate(invalid="ignore"):
        change = np.subtract(pixels, np.asarray(before), dtype=np.float32)
    limit = patient.window_of(item).difference_range
    return colours.coloured(colours.windowed(change, -limit, limit), "grey")


class Thumbnail(NamedTuple):
    """A small picture that stands for an item."""

    layers: list[Array]
    """RGBA pictures of one extent, from the bottom up."""
    aspect: float
    """Its width over its height, in the patient."""


def thumbnail_of(patient: OpenPatient, item: Item) -> Thumbnail:
    """The middle one of an item's slices as they were measured or, for labels, the one with the most in it.

    Labels and maps lie over their scan, since much of them is clear.
    """
    volume = item.volume
    across_slices = AxisOrder.slices_first(volume).axes[0]
    view = ("sagittal", "coronal", "axial")[AxisOrder.ras(volume).axes.index(across_slices)]
    cut = Cut.of(volume, Plane.of(view, basis_of(volume)))
    index = cut.count[2] // 2
    if item.is_labels and cut.order:
        labelled_in_slice = np.count_nonzero(cut.order.view(volume.voxels)[::2, ::2], axis=(0, 1))
        index = int(labelled_in_slice.argmax()) if labelled_in_slice.any() else index
    scan = patient.scan_of(item)
    has_scan_under = scan is not item and volume.kind is not Kind.IMAGE and scan.volume.same_grid(volume)
    layers = []
    for each in [scan, item] if has_scan_under else [item]:
        pixels = cut.pixels(each.volume, cut.depth_of(index))
        assert pixels is not None
        layers.append(coloured_slice(patient, each, pixels))
    return Thumbnail(layers, float(cut.size[0] / cut.size[1]))
