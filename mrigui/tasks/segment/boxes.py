"""Deciding whether a model segments all of a scan, a box in it, or a box on each side of a head."""

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.segment.blueprint import Inputs
from mrigui.tasks.segment.preparation import order_for
from mrigui.tasks.segment.record.scope import Scope
from mrigui.tasks.segment.settings import SegmentInference

_FAR_LARGER = 20
"""A scan with over this many times the volume of the training scans gets a box."""


def takes_box(scan: Volume, inputs: Inputs, settings: SegmentInference) -> bool:
    """Whether only a box of the scan is segmented, because the settings ask for one or the scan is too large."""
    if settings.region == "whole":
        return False
    if settings.region == "box" or settings.centre or settings.box:
        return True
    scan_size = scan.spacing * scan.shape
    return inputs.extent is not None and bool(np.prod(scan_size) > _FAR_LARGER * np.prod(inputs.extent))


def finds_both_sides(scan: Volume, inputs: Inputs, scope: Scope, settings: SegmentInference) -> bool:
    """Whether the model places its boxes itself. It does if it knows its structure, and the user describes no box."""
    is_left_to_model = settings.region == "auto" and not settings.centre and not settings.box
    return is_left_to_model and bool(scope.paired_structure) and takes_box(scan, inputs, settings)


def box_in(scan: Volume, inputs: Inputs, settings: SegmentInference) -> Region | None:
    """Choose the part of a scan to segment, in working axis order. None stands for the whole scan."""
    order = order_for(scan, inputs)
    shape = np.take(scan.shape, order.axes)
    spacing = scan.spacing[list(order.axes)]
    size = settings.box or inputs.extent
    if not takes_box(scan, inputs, settings):
        return None
    if size is None:
        raise UserError("Setting box is needed, since this model does not say how large its training scans were.")
    if settings.centre is None:
        raise UserError(
            f"The model works on a box of {' × '.join(f'{side:g}' for side in size)} mm, and {scan.name} is "
            "larger: set centre=R,A,S in mm, or region=whole."
        )
    centre = np.array(settings.centre)
    middle = order.index(scan.to_index(centre))
    if ((middle < -0.5) | (middle > shape - 0.5)).any():
        position = ", ".join(f"{coordinate:.0f}" for coordinate in centre)
        raise UserError(f"The box's centre, {position} mm, lies outside {scan.name}.")
    sides = np.minimum(np.ceil(size / spacing), shape).astype(int)
    return _box_around(middle, sides, shape)


def _box_around(middle: Array, sides: Array, shape: Array) -> Region:
    """A box centred on an index, and moved as far as is needed to lie inside the scan."""
    # The extra thousandth keeps a rounding error from shifting the box by a voxel.
    centred = np.floor(middle - sides / 2 + 1.001).astype(int)
    start = np.clip(centred, 0, shape - sides)
    return tuple(map(slice, start.tolist(), (start + sides).tolist()))
