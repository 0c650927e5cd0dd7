"""Finding a second stack of the same contrast in another plane, and bringing it onto the first's grid. No torch."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

from mrigui.engine.control import Control
from mrigui.errors import UserError
from mrigui.scans.contrasts import contrast_of
from mrigui.scans.intensity import filled
from mrigui.scans.orientation import has_thick_slices
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.slices.settings import INTAKE

_LEAST_DEGREES = 45
_TIMES = ("RepetitionTime", "EchoTime", "InversionTime")
_TIME_TOLERANCE = 0.3
_MOST_MOVEMENT_MM = 20.0
_SLICES_AT_ONCE = 8


def second_stack_for(scan: Volume, candidates: Iterable[Volume]) -> Volume | None:
    """Choose the stack whose headers fit the scan's, and whose plane is most nearly at right angles to it."""
    if not _can_be_blended(scan):
        return None
    fitting = [other for other in candidates if _can_be_blended(other) and _have_one_contrast(scan, other)]
    crossing = [other for other in fitting if _degrees_between(scan, other) >= _LEAST_DEGREES]
    return max(crossing, key=lambda other: _degrees_between(scan, other), default=None)


def _can_be_blended(scan: Volume) -> bool:
    is_placed = scan.oriented and scan.calibrated
    return is_placed and scan.frames == 1 and has_thick_slices(scan) and not INTAKE.doubt(scan)


def _have_one_contrast(scan: Volume, other: Volume) -> bool:
    """Whether nothing in their names and headers sets their contrasts apart."""
    for name in _TIMES:
        time = scan.acquisition.get(name)
        other_time = other.acquisition.get(name)
        if not isinstance(time, int | float) or not isinstance(other_time, int | float):
            continue
        if not math.isclose(time, other_time, rel_tol=_TIME_TOLERANCE):
            return False
    return contrast_of(scan) == contrast_of(other)


def _degrees_between(scan: Volume, other: Volume) -> float:
    steps = [volume.affine[:3, volume.spacing.argmax()] / volume.spacing.max() for volume in (scan, other)]
    return math.degrees(math.acos(min(1, abs(steps[0] @ steps[1]))))


class Aligned(NamedTuple):
    """A scan on another's grid."""

    voxels: Array
    """NaN where the scan does not reach, or is unknown."""
    to_grid: Array
    """The affine from the scan's indices to the grid's."""
    movement_mm: float
    """How far the middle of the scan was moved from where its header puts it."""


def aligned_onto(scan: Volume, grid: Volume, control: Control) -> Aligned:
    """Register a scan rigidly, and resample it with cubic splines. Raises `UserError` if it cannot be aligned."""
    from mrigui.scans.geometry.registration import aligned_affine  # slow to import

    affine = aligned_affine(scan, grid)
    middle = np.append(scan.to_index(scan.centre), 1)
    movement = float(np.linalg.norm((affine - scan.affine) @ middle))
    if movement > _MOST_MOVEMENT_MM:
        raise UserError(f"{scan.name} fits {grid.name} only {movement:.0f} mm away from where its header puts it.")
    to_scan = np.linalg.inv(affine) @ grid.affine
    splines = scipy.ndimage.spline_filter(filled(scan.frame(0)), output=np.float32, mode="mirror")
    is_known = np.isfinite(scan.frame(0))
    voxels = np.empty(grid.shape, np.float32)
    for first in range(0, len(voxels), _SLICES_AT_ONCE):
        control.check()
        part = voxels[first : first + _SLICES_AT_ONCE]
        offset = to_scan[:3, 3] + first * to_scan[:3, 0]
        scipy.ndimage.affine_transform(splines, to_scan[:3, :3], offset, output=part, mode="mirror", prefilter=False)
        is_reached = scipy.ndimage.affine_transform(
            is_known, to_scan[:3, :3], offset, part.shape, order=0, mode="grid-constant"
        )
        part[~is_reached] = np.nan
    return Aligned(voxels, np.linalg.inv(to_scan), movement)
