"""Which way a scan's slices run, how thick they are, and the grid of the result. Needs no torch."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mrigui.errors import UserError
from mrigui.scans.case import Case
from mrigui.scans.formats.limits import check_shape
from mrigui.scans.formats.names import natural_order
from mrigui.scans.orientation import AxisOrder, has_thick_slices
from mrigui.scans.volume import Volume, not_a_magnitude, unplaced_affine
from mrigui.tasks.slices.settings import FACTORS, Plan, SlicesInference


def slice_order(scan: Volume, axis: int | None = None, as_stored: bool = False) -> AxisOrder:
    """With `as_stored`, the slices keep their direction, which decides what the pairs are."""
    ras = AxisOrder.ras(scan)
    if axis is None:
        axis = int(scan.spacing.argmax()) if has_thick_slices(scan) else AxisOrder.slices_first(scan).axes[0]
    axes = (axis, *(other for other in ras.axes[::-1] if other != axis))
    flips = tuple(ras.flips[ras.axes.index(each)] and not (as_stored and each == axis) for each in axes)
    return AxisOrder(axes, flips, scan.shape)


@dataclass(frozen=True)
class Thinning:
    factor: int
    aspect: float
    """The slice spacing over the pixel size."""
    filled: float = 1.0
    """The slice thickness over the slice spacing."""

    @classmethod
    def of(cls, scan: Volume, settings: SlicesInference, plan: Plan) -> "Thinning":
        spacing, *plane = scan.spacing[list(slice_order(scan, settings.axis).axes)]
        aspect, stated = float(spacing / np.mean(plane)), scan.acquisition.get("SliceThickness")
        if plan.learnt_profile and settings.factor not in (None, 2):
            raise UserError("Setting factor can only be 2, for a model that inverts a fuse model.")
        if not settings.factor and not scan.calibrated:
            raise UserError(f"{scan.name} gives no voxel size: set factor, and axis if the slices are not the last.")
        if not settings.factor and aspect < 2**0.5:
            raise UserError(f"{scan.name} has thin slices already: set factor to make them thinner.")
        nearest = min(FACTORS, key=lambda factor: abs(np.log(aspect / factor)))
        factor = 2 if plan.learnt_profile else settings.factor or nearest
        check_shape((factor, *scan.voxels.shape), f"{scan.name}, with {factor} times the slices,")
        thickness = settings.thickness or (stated if isinstance(stated, int | float) and stated > 0 else spacing)
        return cls(factor, aspect if aspect >= 2**0.5 else factor, float(min(1.0, thickness / spacing)))


def blank_result(scan: Volume, name: str, axis: int, step: float) -> Volume:
    """With slices `step` times as far apart, which start at the same face."""
    shape, affine = list(scan.voxels.shape), scan.affine.copy()
    shape[axis] = int(np.ceil(round(shape[axis] / step, 6)))
    affine[:3, 3] += (step - 1) / 2 * affine[:3, axis]
    affine[:3, axis] *= step
    acquisition = {key: value for key, value in scan.acquisition.items() if not key.startswith(("Slice", "Spacing"))}
    return replace(
        scan.derive(np.full(shape, np.nan, np.float32), name), affine=affine, header=None, acquisition=acquisition
    )


def jobs(case: Case, settings: SlicesInference, plan: Plan) -> list[Case]:
    """To fuse, loose 2D arrays that differ only in a final number are the slices of one scan."""
    stacks: dict[object, list[Volume]] = {}
    for scan in case.volumes:
        loose = plan.mode == "fuse" and scan.voxels.shape[2:] == (1,) and not scan.oriented
        stacks.setdefault((re.sub(r"\d+$", "", scan.name), scan.shape) if loose else scan, []).append(scan)
    fitting, objections = [], []
    for scans in stacks.values():
        try:
            _check(scans, settings, plan)
            fitting.append(Case(case.name, tuple(scans)))
        except UserError as error:
            objections.append(error)
    if not fitting:
        raise objections[0]
    return fitting


def _check(scans: list[Volume], settings: SlicesInference, plan: Plan) -> None:
    scan = scans[0]
    if reason := not_a_magnitude(scan, "reslicing"):
        raise UserError(f"{scan.name} {reason}.")
    if len(scans) * scan.shape[slice_order(scan, settings.axis).axes[0]] < 2:
        raise UserError(f"{scan.name} has a single slice, and reslicing needs two.")
    if plan.mode == "interpolate":
        Thinning.of(scan, settings, plan)


def stacked(case: Case) -> Volume:
    first, *others = scans = sorted(case.volumes, key=lambda scan: natural_order(scan.name))
    if not others:
        return first
    numbers = [int(re.search(r"\d*$", scan.name)[0] or 0) for scan in scans]  # type: ignore[index]
    if missing := next((before + 1 for before, after in pairwise(numbers) if after > before + 1), None):
        raise UserError(f"Slice {missing} is missing from {first.name} to {scans[-1].name}.")
    voxels = np.concatenate([scan.voxels for scan in scans], 2)
    return replace(first, voxels=voxels, affine=unplaced_affine(voxels.shape), sources=case.sources, header=None)
