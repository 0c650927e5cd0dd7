"""Denoising a scan, tile by tile."""

from collections.abc import Iterator

import numpy as np
import torch

from mrigui.engine.control import Control
from mrigui.engine.events import Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.denoiser import Denoiser
from mrigui.physics.noise import estimate_sigma, middle_slices
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled, lowest_of, nonzero_box, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.settings import DenoiseInference
from mrigui.tasks.planar import planar_footprint, stacks_of

OUTPUT = "denoised"
LEAST_SIGMA = 1e-6
_FAINT_NOISE, _HEAVY_NOISE = 0.005, 0.15


def noise_level(voxels: Array) -> float:
    """A little under the estimate, which counts the finest texture as noise: too high a level erases detail."""
    middle = filled(voxels[middle_slices(voxels.shape)])
    peak = peak_of(middle)  # squares of a scan's own units could leave float32's range
    return 0.95 * peak * estimate_sigma(torch.from_numpy(middle).div_(peak))


def denoised_tiles(
    network: Denoiser, voxels: Array, peak: float, sigma: float, tiler: Tiler, locate: Locate = None
) -> Tiles:
    """`voxels` is (slices, rows, columns), and `peak` its 99th percentile. Slices past its ends count as zero."""
    level = torch.full((1, 1, 1, 1), max(sigma / peak, LEAST_SIGMA), device=tiler.device)
    stacks, footprint = stacks_of(voxels, peak, network.slices, "constant"), planar_footprint(network)
    tiles = tiler.run(lambda tile: network(tile.transpose(0, 1), level).transpose(0, 1), stacks, footprint, locate)
    return ((region, peak * values[0], done) for region, values, done in tiles)


class DenoisePredictor:
    def __init__(self, network: Denoiser, settings: DenoiseInference) -> None:
        self._network, self._settings = network, settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        [scan] = case.volumes
        tiler, order = Tiler.of(self._settings, control), AxisOrder.slices_first(scan)
        self._network.to(tiler.device)
        result = scan.derive(np.full_like(scan.voxels, np.nan, np.float32), OUTPUT)
        yield OutputBegan(OUTPUT, result, devices.describe(tiler.device))
        sigmas = []
        for frame in range(scan.frames):
            measured, output = order.view(scan.frame(frame)), order.view(result.frame(frame))
            box = nonzero_box(measured, margin=4)
            corner = np.array([part.start for part in box])
            output[...], output[box] = measured, np.nan
            peak, floor = peak_of(voxels := measured[box]), lowest_of(measured)
            sigma = self._settings.strength * (self._settings.sigma or noise_level(voxels))
            sigmas.append(sigma)
            if frame == 0 and (remark := _remark(sigma / peak)):
                yield Notice(remark)

            def locate(world: Array, corner: Array = corner) -> Array:
                return np.asarray(order.index(scan.to_index(world)) - corner)

            for core, values, done in denoised_tiles(self._network, voxels, peak, sigma, tiler, locate):
                region = tuple(slice(part.start + at, part.stop + at) for part, at in zip(core, corner, strict=True))
                # Masked voxels stay masked, and unknown ones unknown.
                source = measured[region]
                output[region] = np.where((source == 0) | ~np.isfinite(source), source, np.maximum(values, floor))
                yield TileDone(OUTPUT, order.stored_region(region), frame, (frame + done) / scan.frames)
        yield Result({OUTPUT: result}, {"sigma": sigmas[0] if len(sigmas) == 1 else sigmas})


def _remark(share: float) -> str:
    if share < _FAINT_NOISE:
        return (
            f"The noise level is only {share:.1%} of the scan's brightness, so little will change. In an interpolated "
            "or filtered scan the estimate is too low: raise strength, or set sigma."
        )
    if share > _HEAVY_NOISE:
        return f"The noise level is {share:.0%} of the scan's brightness: check that the model was trained for so much."
    return ""
