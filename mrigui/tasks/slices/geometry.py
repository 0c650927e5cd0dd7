"""Which way a scan's slices run, how thick they are, and the grid of the result. Needs no torch."""

from dataclasses import dataclass, replace

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Volume
from mrigui.tasks.slices.settings import FACTORS, Plan, SlicesInference

_LEAST_THICK_ASPECT = 2**0.5
"""Under this ratio of slice spacing to pixel size, halving the slices would take the voxels further from cubes."""
_MOST_FAMILIAR_ASPECT = FACTORS[-1] + 0.5
"""Above this, cubes would need a larger factor than there is."""
_FAMILIAR_SHARES = (0.45, 1.6)
"""Slice thickness over spacing. Training covers 0.6 to 1, and the limits here lie well beyond that."""


def slice_order(scan: Volume, axis: int | None = None, as_stored: bool = False) -> AxisOrder:
    """Order a scan's axes as (slice, row, column), across the stored axis `axis` or else the one that the header shows.

    With `as_stored`, the slices keep their direction, which decides what the pairs are.
    """
    ras = AxisOrder.ras(scan)
    if axis is None:
        axis = int(scan.spacing.argmax()) if has_thick_slices(scan) else AxisOrder.slices_first(scan).axes[0]
    in_plane = [other for other in reversed(ras.axes) if other != axis]
    axes = (axis, *in_plane)
    is_flipped = dict(zip(ras.axes, ras.flips, strict=True))
    if as_stored:
        is_flipped[axis] = False
    return AxisOrder(axes, tuple(is_flipped[stored] for stored in axes), scan.shape)


def aspect_of(scan: Volume, order: AxisOrder) -> float:
    """Divide the slice spacing by the mean pixel size."""
    spacing = scan.spacing[list(order.axes)]
    return float(spacing[0] / spacing[1:].mean())


@dataclass(frozen=True)
class Thinning:
    """What a scan's thick slices are like, and into how many thin ones each is split."""

    factor: int
    aspect: float
    """The slice spacing over the pixel size."""
    filled: float = 1.0
    """The slice thickness over the slice spacing, which is under 1 where there are gaps."""

    @classmethod
    def of(cls, scan: Volume, settings: SlicesInference, plan: Plan) -> "Thinning":
        """Work it out from the header and the settings. Raises `UserError` if they give no factor that can be used."""
        order = slice_order(scan, settings.axis)
        aspect = aspect_of(scan, order)
        factor = _factor_for(scan, aspect, settings, plan)
        check_shape((factor, *scan.voxels.shape), f"{scan.name}, with {factor} times the slices,")
        if aspect < _LEAST_THICK_ASPECT:
            aspect = factor  # the header does not show the slices as thick, so the user's factor stands in
        return cls(factor, aspect, filled=min(1.0, _measured_share(scan, order, settings)))


def _measured_share(scan: Volume, order: AxisOrder, settings: SlicesInference) -> float:
    """Divide the slice thickness by the slice spacing. That is under 1 with gaps, and over 1 where slices overlap."""
    spacing = scan.spacing[order.axes[0]]
    thickness = settings.thickness or _stated_thickness(scan) or spacing
    return float(thickness / spacing)


def doubts_about_slices(scan: Volume, settings: SlicesInference) -> list[str]:
    """Say in what a scan's slices are far from those that interpolation learns, a sentence each."""
    order = slice_order(scan, settings.axis)
    aspect = aspect_of(scan, order)
    share = _measured_share(scan, order, settings)
    least_share, most_share = _FAMILIAR_SHARES
    faults = []
    if aspect > _MOST_FAMILIAR_ASPECT:
        faults.append(f"are {aspect:.0f} pixels apart, and the model learnt to split them in {FACTORS[-1]} at most")
    if share < least_share:
        faults.append(f"cover only {share:.0%} of their spacing, and the model learnt much smaller gaps")
    if share > most_share and scan.calibrated:
        faults.append(f"are {share:.1f} times as thick as their spacing, and the model learnt no overlap")
    return [f"The slices of {scan.name} {fault}, so the new slices may be wrong." for fault in faults]


def _factor_for(scan: Volume, aspect: float, settings: SlicesInference, plan: Plan) -> int:
    """Take the user's factor, or else the one that comes nearest to cubes."""
    if plan.learnt_profile and settings.factor not in (None, 2):
        raise UserError("Setting factor can only be 2, for a model that inverts a fuse model.")
    if settings.factor:
        return settings.factor
    if not scan.calibrated:
        raise UserError(f"{scan.name} gives no voxel size: set factor, and axis if the slices are not the last.")
    if aspect < _LEAST_THICK_ASPECT:
        raise UserError(
            f"{scan.name} has slices that are hardly thicker than its pixels are wide ({scan.describe()}): "
            "set factor to make them thinner all the same."
        )
    if plan.learnt_profile:
        return 2
    return min(FACTORS, key=lambda factor: abs(np.log(aspect / factor)))


def _stated_thickness(scan: Volume) -> float | None:
    stated = scan.acquisition.get("SliceThickness")
    return stated if isinstance(stated, int | float) and stated > 0 else None


def blank_result(scan: Volume, name: str, axis: int, step: float) -> Volume:
    """Make a volume of NaN whose slices along `axis` are `step` times as far apart, and start at the same face."""
    shape = list(scan.voxels.shape)
    shape[axis] = int(np.ceil(round(shape[axis] / step, 6)))  # rounded first, since a step of 1/3 is not exact
    affine = scan.affine.astype(float)
    affine[:3, 3] += (step - 1) / 2 * affine[:3, axis]
    affine[:3, axis] *= step
    acquisition = {key: value for key, value in scan.acquisition.items() if not key.startswith(("Slice", "Spacing"))}
    blank = scan.derive(np.full(shape, np.nan, np.float32), name)
    return replace(blank, affine=affine, header=None, acquisition=acquisition)
