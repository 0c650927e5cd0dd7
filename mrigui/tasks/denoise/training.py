"""Training the denoiser. The CPU only cuts patches out: they are varied, and given lesions and noise, on the device."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked
from mrigui.engine.tiled import Tiler, assembled
from mrigui.networks.denoiser import AnyDenoiser, slab_of
from mrigui.physics.scanner_noise import MARGIN
from mrigui.scans.voxels import Array
from mrigui.tasks.common import spread_over
from mrigui.tasks.denoise.data import DenoiseData, Scan
from mrigui.tasks.denoise.lessons import paired_lesson, simulated_lesson
from mrigui.tasks.denoise.noise import Noise, noise_of
from mrigui.tasks.denoise.patches import draw_patch, present_slices
from mrigui.tasks.denoise.predictor import denoised_tiles
from mrigui.tasks.denoise.scoring import comparison, image_scores, with_fixed_noise
from mrigui.tasks.denoise.settings import TEST_NOISE, DenoiseShape, DenoiseTraining
from mrigui.tasks.lesions import lesion_loss

_BATCH_SIZE = 8
_LEAST_PAIR_SIGMA = 0.005
_PEAK = 1.0
"""The 99th percentile of a prepared scan."""
_VALIDATION_SCANS = 8
_VALIDATION_BLOCK = (12, 192, 192)
_PREVIEW_ROWS = 3


class _ValidationBlock(NamedTuple):
    """A fixed part of a validation scan, of shape (slices, rows, columns)."""

    clean: Array
    noisy: Array
    noise: Noise


class DenoiseRecipe(Recipe[AnyDenoiser]):
    """Trains on pairs of noisy and clean patches, or on clean patches to which noise is added on the device."""

    cuda_batch_size = 64

    def __init__(self, data: DenoiseData, settings: DenoiseTraining, shape: DenoiseShape) -> None:
        self._scans = data.training
        self._settings = settings
        self._shape = shape
        self.batch_size = settings.batch_size or _BATCH_SIZE
        voxels = sum(scan.clean.size for scan in data.training)
        self.samples_per_epoch = voxels // (shape.slab * settings.patch**2) + 1
        # The network is told the estimate that inference will make, so that it learns to allow for its bias.
        self._pair_noises = [self._noise_of(scan.noisy) for scan in data.training if scan.noisy is not None]
        self._blocks = [self._validation_block(scan) for scan in spread_over(data.validation, _VALIDATION_SCANS)]
        self.scored_cases = len(self._blocks)

    def _noise_of(self, noisy: Array) -> Noise:
        return noise_of(noisy, self._shape.noise == "white").at_least(_LEAST_PAIR_SIGMA)

    def batch(self, rng: np.random.Generator) -> Batch:
        if self._pair_noises:
            return stacked([self._pair(rng) for _ in range(self.batch_size)])
        shape = self._shape
        size = np.array([shape.stack, self._settings.patch, self._settings.patch]) + 2 * MARGIN
        chosen = rng.integers(len(self._scans), size=self.batch_size)
        patches = [draw_patch(self._scans[index], size, rng, may_skip_slices=True).voxels[0] for index in chosen]
        present = [present_slices(shape.slices, shape.slab, rng) for _ in chosen]
        return {"clean": torch.from_numpy(np.stack(patches)), "present": torch.from_numpy(np.stack(present))}

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        # Clean patches are varied anew at each step. Pairs stay as they lie, since their noise has a direction.
        return super().batches(rng) if self._pair_noises else repeat(self.batch(rng))

    def _pair(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw a clean patch, its noisy partner and what is estimated of the noise there."""
        shape = self._shape
        index = rng.integers(len(self._scans))
        patch = draw_patch(self._scans[index], np.array([shape.stack, self._settings.patch, self._settings.patch]), rng)
        noise = self._pair_noises[index]
        around_centre = tuple(slice(place, place + 1) for place in patch.centre)
        return {
            "clean": patch.voxels[0],
            "noisy": patch.voxels[1],
            "present": present_slices(shape.slices, shape.slab, rng),
            "sigma": noise.level_in(around_centre),
            "correlation": noise.correlation[patch.axes],
        }

    def losses(self, network: AnyDenoiser, batch: Batch, step: int) -> Losses:
        """Compute the error on the slab, and the part of it that is lost contrast of lesions.

        The miss is divided by sigma, so that every noise level counts alike.
        """
        with in_float32(batch["clean"]):
            is_paired = "noisy" in batch
            lesson = paired_lesson(batch) if is_paired else simulated_lesson(batch, self._settings, self._shape)
        slab = self._shape.slab
        present = slab_of(batch["present"][..., None, None], slab)
        clean = slab_of(lesson.clean, slab)
        miss = present * (network(lesson.noisy, lesson.told_sigma, lesson.told_correlation) - clean) / lesson.sigma
        miss_before = present * (slab_of(lesson.noisy, slab) - clean) / lesson.sigma
        error = miss.square().mean()
        gain = 10 * torch.log10(miss_before.square().mean() / error.detach())
        if is_paired:
            return Losses({"error": error}, {"gain": gain})
        lost = lesion_loss(miss, present * slab_of(lesson.lesions, slab) / lesson.sigma)
        terms = {"error": error, "lesions": self._settings.lesion_weight * lost.error}
        return Losses(terms, {"gain": gain, "lesion_contrast": lost.contrast_kept})

    def validate(self, network: AnyDenoiser, tiler: Tiler) -> Validation:
        scores = []
        preview = []
        for block in self._blocks:
            output = assembled(denoised_tiles(network, block.noisy, _PEAK, block.noise, tiler), block.noisy.shape)
            loss = float(np.mean((output - block.clean) ** 2)) / block.noise.sigma**2
            scores.append({"loss": loss, **image_scores(output, block.noisy, block.clean, _PEAK)})
            preview.append(comparison(block.noisy, output, block.clean, _PEAK))
        return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))

    def _validation_block(self, scan: Scan) -> _ValidationBlock:
        """Cut the block around a scan's centre of tissue. With no partner, it gets noise within the trained range."""
        size = np.array(_VALIDATION_BLOCK)
        centre = np.median(scan.tissue, axis=0).astype(int)
        start = np.clip(centre - size // 2, 0, np.maximum(scan.clean.shape - size, 0))
        block = tuple(map(slice, start, start + size))
        clean = scan.clean[block].astype(np.float32)
        if scan.noisy is not None:
            noisy = scan.noisy[block].astype(np.float32)
            return _ValidationBlock(clean, noisy, self._noise_of(noisy))
        sigma = min(max(TEST_NOISE, self._settings.noise_min / 100), self._settings.noise_max / 100)
        return _ValidationBlock(clean, with_fixed_noise(clean, sigma), Noise(sigma))
