"""Denoising a scan, tile by tile."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.control import Control
from mrigui.engine.events import Doubt, Notice, OutputBegan, PredictionEvent, Result, TileDone
from mrigui.engine.hardware import devices
from mrigui.engine.tile_planning import Footprint, TileSource
from mrigui.engine.tiled import Locate, Tiler, Tiles
from mrigui.networks.denoiser import AnyDenoiser, Denoiser, OwnDenoiser
from mrigui.scans.case import Case
from mrigui.scans.intensity import lowest_of, nonzero_box, peak_of
from mrigui.scans.orientation import AxisOrder
from mrigui.scans.volume import Kind, Volume
from mrigui.scans.voxels import Array, Region
from mrigui.tasks.denoise.blocks import has_coarse_pixels
from mrigui.tasks.denoise.noise import Noise, noise_of
from mrigui.tasks.denoise.settings import INTAKE, DenoiseInference
from mrigui.tasks.planar import planar_footprint, stacks_of

OUTPUT = "denoised"
NOISE_MAP = "noise"
_CROP_MARGIN = 4
_OWN_BYTES_PER_PIXEL = 4000
"""A generous guess at what the user's own network needs."""
_SHARE_OF_ESTIMATE = 0.9
_SHARE_FOR_WHITE_MODELS = 0.95

# Levels of noise, as shares of the scan's 99th percentile.
_LEAST_SIGMA = 1e-6
_FAINT_NOISE = 0.005
_HEAVY_NOISE = 0.15


def denoised_tiles(
    network: AnyDenoiser, voxels: Array, peak: float, noise: Noise, tiler: Tiler, locate: Locate = None
) -> Tiles:
    """Denoise a scan tile by tile, and yield each tile in the scan's units.

    `voxels` is (slices, rows, columns), and `peak` its 99th percentile. Slices past its ends count as zero.
    """
    slab = network.slab
    stacks = stacks_of(voxels, peak, network.slices, "constant", slab)
    correlation = torch.tensor(noise.correlation[None], device=tiler.device)

    def read(region: Region) -> Array:
        """Read stacks, with the noise's level in the middle of each as a last channel."""
        slabs, *plane = region
        middles = slice(slab * slabs.start + slab // 2, slab * slabs.stop, slab)
        sigma = np.maximum(noise.level_in((middles, *plane)) / np.float32(peak), _LEAST_SIGMA)
        return np.concatenate([stacks.read(region), sigma[None]])

    def denoise(tile: Tensor) -> Tensor:
        # A tile is (channel, slab, row, column), and its slabs are the network's batch.
        samples = tile.transpose(0, 1)
        denoised: Tensor = network(samples[:, :-1], samples[:, -1:], correlation)
        return denoised.transpose(0, 1)

    def locate_slab(world: Array) -> Array:
        assert locate
        return np.asarray(locate(world) / (slab, 1, 1))

    tiles = tiler.run(denoise, TileSource(stacks.shape, read), _footprint_of(network), locate and locate_slab)
    for (slabs, *plane), values, done in tiles:
        across = slice(slab * slabs.start, min(slab * slabs.stop, len(voxels)))
        in_order = values.swapaxes(0, 1).reshape(-1, *values.shape[2:])
        yield (across, *plane), peak * in_order[: across.stop - across.start], done


def _footprint_of(network: AnyDenoiser) -> Footprint:
    if not isinstance(network, OwnDenoiser):
        return planar_footprint(network)
    border = (0, network.radius, network.radius)
    return Footprint(border, (1, network.stride, network.stride), _OWN_BYTES_PER_PIXEL)


class DenoisePredictor:
    """Denoises one scan at a time. Each frame of a 4D scan is treated by itself, at its own noise level."""

    def __init__(self, network: AnyDenoiser, settings: DenoiseInference) -> None:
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
        outputs = {OUTPUT: result}
        if self._settings.noise_map:
            outputs[NOISE_MAP] = scan.derive(np.zeros_like(scan.voxels, np.float32), NOISE_MAP, Kind.MAP)
        sigmas = []
        for frame in range(scan.frames):
            sigma = yield from self._denoise_frame(scan, outputs, frame, tiler)
            sigmas.append(sigma)
        yield Result(outputs, {"sigma": sigmas[0] if len(sigmas) == 1 else sigmas})

    def _noise_in(self, scan: Volume, voxels: Array) -> Noise:
        """The scan's noise. A `sigma` that is set holds everywhere, and leaves only the correlation to estimate."""
        noise = noise_of(voxels, is_white=isinstance(self._network, Denoiser) or has_coarse_pixels(scan))
        return Noise(self._settings.sigma, noise.correlation) if self._settings.sigma else noise

    def _share_to_remove(self) -> float:
        """What the noise's level is multiplied by.

        An estimate counts the finest texture as noise, and too high a level fades lesions, so it is lowered a little.
        """
        if self._settings.sigma:
            return self._settings.strength
        share = _SHARE_FOR_WHITE_MODELS if isinstance(self._network, Denoiser) else _SHARE_OF_ESTIMATE
        return share * self._settings.strength

    def _denoise_frame(
        self, scan: Volume, outputs: dict[str, Volume], frame: int, tiler: Tiler
    ) -> Generator[PredictionEvent, None, float]:
        """Fill in one frame of the outputs, and return the noise level that was used."""
        order = AxisOrder.slices_first(scan)
        measured = order.view(scan.frame(frame))
        output = order.view(outputs[OUTPUT].frame(frame))
        box = nonzero_box(measured, margin=_CROP_MARGIN)
        corner = np.array([part.start for part in box])
        output[...] = measured
        output[box] = np.nan  # not computed yet

        cropped = measured[box]
        peak = peak_of(cropped)
        floor = lowest_of(measured)
        noise = self._noise_in(scan, cropped)
        removed = replace(noise, sigma=self._share_to_remove() * noise.sigma)
        remark = _remark_on_noise(removed.sigma / peak)
        if frame == 0 and remark:
            yield Notice(remark)

        def locate(world: Array) -> Array:
            return np.asarray(order.index(scan.to_index(world)) - corner)

        for core, values, done in denoised_tiles(self._network, cropped, peak, removed, tiler, locate):
            region = tuple(
                slice(part.start + offset, part.stop + offset) for part, offset in zip(core, corner, strict=True)
            )
            source = measured[region]
            is_masked_or_unknown = (source == 0) | ~np.isfinite(source)
            output[region] = np.where(is_masked_or_unknown, source, np.maximum(values, floor))
            if NOISE_MAP in outputs:
                noise_map = order.view(outputs[NOISE_MAP].frame(frame))
                noise_map[region] = np.where(is_masked_or_unknown, 0, noise.level_in(core))
            yield TileDone(OUTPUT, order.stored_region(region), frame, (frame + done) / scan.frames)
        return removed.sigma


def _remark_on_noise(share: float) -> str:
    """What to tell the user of a noise level, given as a share of the 99th percentile. Empty for a usual one."""
    if share < _FAINT_NOISE:
        return (
            f"The noise level is only {share:.1%} of the scan's brightness, so little will change. "
            "If you see more noise than that, raise strength, or set sigma."
        )
    if share > _HEAVY_NOISE:
        return f"The noise level is {share:.0%} of the scan's brightness: check that the model was trained for so much."
    return ""
