"""Fusing or interpolating a job's scan, frame by frame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, Status, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Tiler, Tiles
from mrigui.networks.reslicers import Fuser, Interpolator
from mrigui.physics.profiles import cubic
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled_part, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.slices.adding import SecondStackAdder
from mrigui.tasks.slices.geometry import Thinning, blank_result, doubts_about_slices, slice_order
from mrigui.tasks.slices.jobs import scan_of
from mrigui.tasks.slices.settings import INTAKE, Plan, SlicesInference
from mrigui.tasks.slices.tiles import fused_tiles, interpolated_tiles

OUTPUTS = {"interpolate": "interpolated", "fuse": "fused"}
"""The output's name in each mode."""
_ROWS_AT_ONCE = 16


class SlicesPredictor:
    """Reslices a scan. A new voxel is NaN where a voxel that it is made from is unknown."""

    def __init__(self, network: Fuser | Interpolator, plan: Plan, settings: SlicesInference) -> None:
        self._network = network
        self._plan = plan
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        fuses = isinstance(self._network, Fuser)
        scan = scan_of(case) if fuses else case.volumes[0]
        if doubt := INTAKE.doubt(scan):
            yield Doubt(doubt)
        tiler = Tiler.of(self._settings, control)
        self._network.to(tiler.device)
        was_stacked = fuses and len(case.volumes) > 1
        axis = 2 if was_stacked else self._settings.axis
        direction_matters = self._plan.mode == "fuse" or self._plan.learnt_profile
        order = slice_order(scan, axis, as_stored=direction_matters)
        if isinstance(self._network, Fuser):
            yield from self._fuse(self._network, scan, order, tiler)
        else:
            yield from self._interpolate(self._network, case.volumes, order, tiler)

    def _fuse(self, network: Fuser, scan: Volume, order: AxisOrder, tiler: Tiler) -> Iterator[PredictionEvent]:
        axis = order.axes[0]
        result = blank_result(scan, OUTPUTS["fuse"], axis, step=2)
        new_order = replace(order, stored_shape=result.shape)
        if scan.shape[axis] % 2:
            yield Notice(
                f"It has {scan.shape[axis]} slices, so the last thick slice is made from the last thin one alone."
            )
        yield OutputBegan(result.name, result, devices.describe(tiler.device))

        def locate(world: Array) -> Array:
            return np.asarray(order.index(scan.to_index(world)) / (2, 1, 1))

        for frame in range(scan.frames):
            thin = order.view(scan.frame(frame))
            tiles = fused_tiles(network, thin, peak_of(thin), tiler, locate)
            yield from self._fill(result, frame, new_order, tiles)
            thick = new_order.view(result.frame(frame))
            for band in _bands_of_rows(thin.shape):
                either_unknown = np.logical_or.reduceat(~np.isfinite(thin[band]), range(0, len(thin), 2))
                thick[:, band[1]][either_unknown] = np.nan
        yield Result({result.name: result}, {"axis": axis})

    def _interpolate(
        self, network: Interpolator, stacks: Sequence[Volume], order: AxisOrder, tiler: Tiler
    ) -> Iterator[PredictionEvent]:
        scan, *second_stacks = stacks
        axis = order.axes[0]
        thinning = Thinning.of(scan, self._settings, self._plan)
        for doubt in doubts_about_slices(scan, self._settings):
            yield Doubt(doubt)
        factor = thinning.factor
        result = blank_result(scan, OUTPUTS["interpolate"], axis, step=1 / factor)
        baseline = blank_result(scan, "cubic", axis, step=1 / factor)
        new_order = replace(order, stored_shape=result.shape)
        yield OutputBegan(result.name, result, devices.describe(tiler.device))

        def locate(world: Array) -> Array:
            return order.index(scan.to_index(world))

        for frame in range(scan.frames):
            thick = order.view(scan.frame(frame))
            tiles = interpolated_tiles(network, thick, peak_of(thick), thinning, self._plan, tiler, locate)
            tiles = ((region, values, done / len(stacks)) for region, values, done in tiles)
            yield from self._fill(result, frame, new_order, tiles)
            thin = new_order.view(result.frame(frame))
            cubic_thin = new_order.view(baseline.frame(frame))
            for band in _bands_of_rows(thick.shape):
                rows = band[1]
                unknown = ~np.isfinite(thick[band])
                thin[:, rows][unknown.repeat(factor, 0)] = np.nan
                cubic_thin[:, rows] = cubic(filled_part(thick, band), factor)
        found = {"axis": axis, "factor": factor, "measured_share": thinning.filled}
        for second in second_stacks:
            yield Status(f"Adding {second.name}")
            adder = SecondStackAdder(network, self._plan, self._settings, tiler)
            found |= yield from adder.add(second, result, new_order, thinning)
            yield TileDone(result.name, tuple(slice(0, size) for size in result.shape), 0, 1.0)
        yield Result({result.name: result}, found, baseline=baseline)

    def _fill(self, result: Volume, frame: int, order: AxisOrder, tiles: Tiles) -> Iterator[TileDone]:
        """Write tiles into one frame of the result, with the gain of the scanner that the model learnt from."""
        slices = order.view(result.frame(frame))
        for region, values, done in tiles:
            slices[region] = self._plan.gain * values
            yield TileDone(result.name, order.stored_region(region), frame, (frame + done) / result.frames)


def _bands_of_rows(shape: tuple[int, ...]) -> Iterator[Region]:
    """Cut (slice, row, column) into a few rows at a time, through all slices, so that no copy of the whole is made."""
    slices, rows, columns = shape
    for top in range(0, rows, _ROWS_AT_ONCE):
        yield slice(0, slices), slice(top, min(top + _ROWS_AT_ONCE, rows)), slice(0, columns)
