"""Fusing or interpolating a scan, tile by tile."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.reslicers import WAVES, Fuser, Interpolator
from mrigui.physics.profiles import box_profile, cosines, cubic, cubic_weights
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled_part, lowest_of, peak_of
from mrigui.scans.voxels import Array
from mrigui.tasks.planar import planar_footprint, stacks_of
from mrigui.tasks.slices.geometry import Thinning, blank_result, slice_order, stacked
from mrigui.tasks.slices.settings import FACTORS, Plan, SlicesInference

_ROWS_AT_ONCE = 16
OUTPUTS = {"interpolate": "interpolated", "fuse": "fused"}


@cache
def _middle_cubic(slices: int, factor: int) -> Array:
    return cubic_weights(slices, factor)[slices // 2 * factor :][:factor]


def conditions_of(thinning: Thinning) -> Array:
    return np.array([2 * math.log(_trained_aspect(thinning) / 3.5), 5 * (1 - max(thinning.filled, 0.5))], np.float32)


def _trained_aspect(thinning: Thinning) -> float:
    return min(max(thinning.aspect, FACTORS[0]), FACTORS[-1])


@lru_cache(maxsize=64)
def mixing_of(thinning: Thinning, plan: Plan) -> Array:
    """The matrix from a stack and its waves to the middle slice's thin slices.

    They are cubic interpolation, plus waves no finer than the pixels, plus the shift that makes them thicken to what
    was measured. A learnt profile is not linear, so it gets no shift.
    """
    factor, slices = thinning.factor, plan.slices
    waves = cosines(factor, WAVES) * (np.arange(WAVES) < min(factor, round(_trained_aspect(thinning))))
    matrix = np.hstack([_middle_cubic(slices, factor), waves])
    shift = np.eye(1, slices + WAVES, slices // 2) - box_profile(factor, thinning.filled) @ matrix
    return np.asarray(matrix if plan.learnt_profile else matrix + shift, np.float32)


def thin_slices(network: Interpolator, stack: Tensor, conditions: Tensor, mixing: Tensor) -> Tensor:
    parts = torch.cat([stack, network(stack, conditions)], 1)
    with in_float32(stack):
        return (mixing @ parts.flatten(2)).unflatten(2, parts.shape[2:])  # type: ignore[no-any-return]


def _not_below_zero(thin: Tensor, thick: Tensor) -> Tensor:
    """By drawing the thin slices towards their thick one, which keeps them consistent with it."""
    dip = (thick - thin).amax(1, keepdim=True).clamp(min=1e-12)
    return thick + (thin - thick) * torch.where(thick < 0, 1, (thick / dip).clamp(max=1) * (1 - 1e-6))


def interpolated_tiles(
    network: Interpolator,
    thick: Array,
    peak: float,
    thinning: Thinning,
    plan: Plan,
    tiler: Tiler,
    locate: Locate = None,
) -> Tiles:
    """`thick` is (slice, row, column), and `peak` its 99th percentile. Regions are of the thin slices."""
    half, factor, is_magnitude = network.slices // 2, thinning.factor, lowest_of(thick) == 0
    conditions, mixing = (
        torch.tensor(each, device=tiler.device) for each in (conditions_of(thinning), mixing_of(thinning, plan))
    )

    def compute(tile: Tensor) -> Tensor:
        stack = tile.transpose(0, 1)
        thin, middle = thin_slices(network, stack, conditions.expand(len(stack), -1), mixing), stack.narrow(1, half, 1)
        if plan.learnt_profile:
            return (thin.clamp(min=0) if is_magnitude else thin).transpose(0, 1)
        return (_not_below_zero(thin, middle) if is_magnitude else thin).transpose(0, 1)

    stacks = stacks_of(thick, peak, network.slices, "edge")
    for (across, *plane), values, done in tiler.run(compute, stacks, planar_footprint(network), locate):
        thin_region = (slice(factor * across.start, factor * across.stop), *plane)
        yield thin_region, peak * values.swapaxes(0, 1).reshape(-1, *values.shape[2:]), done


def fused_tiles(network: Fuser, thin: Array, peak: float, tiler: Tiler, locate: Locate = None) -> Tiles:
    """An odd last slice is paired with itself."""
    pairs = stacks_of(thin, peak, 2, "edge", step=2)
    floor = 0.0 if lowest_of(thin) == 0 else -math.inf

    def compute(tile: Tensor) -> Tensor:
        fused: Tensor = network(tile.transpose(0, 1))
        return fused.clamp(min=floor).transpose(0, 1)

    return (
        (region, peak * values[0], done)
        for region, values, done in tiler.run(compute, pairs, planar_footprint(network), locate)
    )


class SlicesPredictor:
    def __init__(self, network: Fuser | Interpolator, plan: Plan, settings: SlicesInference) -> None:
        self._network, self._plan, self._settings = network, plan, settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        scan, network, plan, name = stacked(case), self._network, self._plan, OUTPUTS[self._plan.mode]
        tiler = Tiler.of(self._settings, control)
        network.to(tiler.device)
        order = slice_order(
            scan, 2 if len(case.volumes) > 1 else self._settings.axis, plan.mode == "fuse" or plan.learnt_profile
        )
        thinning = Thinning.of(scan, self._settings, plan) if plan.mode == "interpolate" else None
        step = 1 / thinning.factor if thinning else 2
        result = blank_result(scan, name, order.axes[0], step)
        baseline, new_order = (
            blank_result(scan, "cubic", order.axes[0], step) if thinning else None,
            replace(order, stored_shape=result.shape),
        )
        if not thinning and (count := scan.shape[order.axes[0]]) % 2:
            yield Notice(f"It has {count} slices, so the last thick slice is made from the last thin one alone.")
        yield OutputBegan(name, result, devices.describe(tiler.device))

        def locate(world: Array) -> Array:
            return np.asarray(order.index(scan.to_index(world)) / (1 if thinning else 2, 1, 1))

        for frame in range(scan.frames):
            measured, output = order.view(scan.frame(frame)), new_order.view(result.frame(frame))
            peak = peak_of(measured)
            if isinstance(network, Interpolator):
                assert thinning is not None
                tiles = interpolated_tiles(network, measured, peak, thinning, plan, tiler, locate)
            else:
                tiles = fused_tiles(network, measured, peak, tiler, locate)
            for region, values, done in tiles:
                output[region] = plan.gain * values
                yield TileDone(name, new_order.stored_region(region), frame, (frame + done) / scan.frames)
            for start in range(0, measured.shape[1], _ROWS_AT_ONCE):
                rows = slice(start, min(start + _ROWS_AT_ONCE, measured.shape[1]))
                part = slice(0, len(measured)), rows, slice(0, measured.shape[2])
                unknown = ~np.isfinite(measured[part])
                if thinning and baseline:
                    output[:, rows][unknown.repeat(thinning.factor, 0)] = np.nan
                    new_order.view(baseline.frame(frame))[:, rows] = cubic(filled_part(measured, part), thinning.factor)
                else:
                    output[:, rows][np.logical_or.reduceat(unknown, range(0, len(unknown), 2))] = np.nan
        found = {"factor": thinning.factor, "measured_share": thinning.filled} if thinning else {}
        yield Result({name: result}, {"axis": order.axes[0], **found}, baseline=baseline)
