"""Denoising a scan, tile by tile."""

from collections.abc import Generator, Iterator

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.denoiser import Denoiser
from mrigui.physics.noise import estimate_sigma, middle_slices
from mrigui.scans.case import Case
from mrigui.scans.intensity import filled, lowest_of, nonzero_box, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Volume
from mrigui.scans.voxels import Array
from mrigui.tasks.denoise.settings import INTAKE, DenoiseInference
from mrigui.tasks.planar import planar_footprint, stacks_of

OUTPUT = "denoised"
_SHARE_OF_ESTIMATE = 0.95
_CROP_MARGIN = 4

# Levels of noise, as shares of the scan's 99th percentile.
_LEAST_SIGMA = 1e-6
_FAINT_NOISE = 0.005
_HEAVY_NOISE = 0.15


def noise_level(voxels: Array) -> float:
    """Estimate the noise's standard deviation in a (slices, rows, columns) scan, in the scan's units.

    The finest texture is counted as noise, and too high a level erases detail, so the estimate is lowered a little.
    """
    middle = filled(voxels[middle_slices(voxels.shape)])
    peak = peak_of(middle)
    scaled = torch.from_numpy(middle).div_(peak)  # squares of a scan's own units could leave float32's range
    return _SHARE_OF_ESTIMATE * peak * estimate_sigma(scaled)


def denoised_tiles(
    network: Denoiser, voxels: Array, peak: float, sigma: float, tiler: Tiler, locate: Locate = None
) -> Tiles:
    """Denoise a scan tile by tile, and yield each tile in the scan's units.

    `voxels` is (slices, rows, columns), and `peak` its 99th percentile. Slices past its ends count as zero.
    """
    scaled_sigma = torch.full((1, 1, 1, 1), max(sigma / peak, _LEAST_SIGMA), device=tiler.device)

    def denoise(tile: Tensor) -> Tensor:
        # A tile is (neighbour, slice, row, column), and its slices are the network's batch.
        denoised: Tensor = network(tile.transpose(0, 1), scaled_sigma)
        return denoised.transpose(0, 1)

    stacks = stacks_of(voxels, peak, network.slices, "constant")
    for region, values, done in tiler.run(denoise, stacks, planar_footprint(network), locate):
        yield region, peak * values[0], done


class DenoisePredictor:
    """Denoises one scan at a time. Each frame of a 4D scan is treated by itself, at its own noise level."""

    def __init__(self, network: Denoiser, settings: DenoiseInference) -> None:
        self._network = network
        self._settings = settings

    def predict(self, case: Case, control: Control) -> Iterator[PredictionEvent]:
        [scan] = case.volumes
        if doubt := INTAKE.doubt(scan):
            yield Doubt(doubt)
        tiler = Tiler.of(self._settings, control)
        self._network.to(tiler.device)
        result = scan.derive(np.full_like(scan.voxels, np.nan, np.float32), OUTPUT)
        yield OutputBegan(OUTPUT, result, devices.describe(tiler.device))
        sigmas = []
        for frame in range(scan.frames):
            sigma = yield from self._denoise_frame(scan, result, frame, tiler)
            sigmas.append(sigma)
        yield Result({OUTPUT: result}, {"sigma": sigmas[0] if len(sigmas) == 1 else sigmas})

    def _denoise_frame(
        self, scan: Volume, result: Volume, frame: int, tiler: Tiler
    ) -> Generator[PredictionEvent, None, float]:
        """Fill in one frame of the result, and return the noise level that was used."""
        order = AxisOrder.slices_first(scan)
        measured = order.view(scan.frame(frame))
        output = order.view(result.frame(frame))
        box = nonzero_box(measured, margin=_CROP_MARGIN)
        corner = np.array([part.start for part in box])
        output[...] = measured
        output[box] = np.nan  # not computed yet

        cropped = measured[box]
        peak = peak_of(cropped)
        floor = lowest_of(measured)
        sigma = self._settings.strength * (self._settings.sigma or noise_level(cropped))
        remark = _remark_on_noise(sigma / peak)
        if frame == 0 and remark:
            yield Notice(remark)

        def locate(world: Array) -> Array:
            return np.asarray(order.index(scan.to_index(world)) - corner)

        for core, values, done in denoised_tiles(self._network, cropped, peak, sigma, tiler, locate):
            region = tuple(
                slice(part.start + offset, part.stop + offset) for part, offset in zip(core, corner, strict=True)
            )
            source = measured[region]
            is_masked_or_unknown = (source == 0) | ~np.isfinite(source)
            output[region] = np.where(is_masked_or_unknown, source, np.maximum(values, floor))
            yield TileDone(OUTPUT, order.stored_region(region), frame, (frame + done) / scan.frames)
        return sigma


def _remark_on_noise(share: float) -> str:
    """What to tell the user of a noise level, given as a share of the 99th percentile. Empty for a usual one."""
    if share < _FAINT_NOISE:
        return (
            f"The noise level is only {share:.1%} of the scan's brightness, so little will change. In an interpolated "
            "or filtered scan the estimate is too low: raise strength, or set sigma."
        )
    if share > _HEAVY_NOISE:
        return f"The noise level is {share:.0%} of the scan's brightness: check that the model was trained for so much."
    return ""
