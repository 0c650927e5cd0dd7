"""Training the denoiser. The CPU only cuts patches out: they are varied, and given lesions and noise, on the device."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.hardware.devices import in_float32
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked
from mrigui.engine.tiled import Tiler, assembled
from mrigui.networks.denoiser import AnyDenoiser, slab_of
from mrigui.physics.scanner_noise import MARGIN, correlated
from mrigui.scans.voxels import Array
from mrigui.tasks.common import spread_over
from mrigui.tasks.denoise.data import DenoiseData, Scan
from mrigui.tasks.denoise.folders import Layout
from mrigui.tasks.denoise.lessons import RECORRUPTED_LEVEL, measured_lesson, recorrupted, simulated_lesson
from mrigui.tasks.denoise.noise import Noise, noise_of
from mrigui.tasks.denoise.patches import draw_patch, present_slices
from mrigui.tasks.denoise.predictor import denoised_tiles
from mrigui.tasks.denoise.scoring import comparison, image_scores, with_fixed_noise
from mrigui.tasks.denoise.settings import TEST_NOISE, DenoiseShape, DenoiseTraining
from mrigui.tasks.lesions import lesion_loss

_BATCH_SIZE = 8
_LEAST_MEASURED_SIGMA = 0.005
_PEAK = 1.0
"""The 99th percentile of a prepared scan."""
_VALIDATION_SCANS = 8
_VALIDATION_BLOCK = (12, 192, 192)
_PREVIEW_ROWS = 3


class _ValidationBlock(NamedTuple):
    """A fixed part of a validation scan, of shape (slices, rows, columns)."""

    target: Array
    noisy: Array
    noise: Noise


class DenoiseRecipe(Recipe[AnyDenoiser]):
    """Trains on patches with measured noise, or on clean patches to which noise is added on the device."""

    cuda_batch_size = 64

    def __init__(self, data: DenoiseData, settings: DenoiseTraining, shape: DenoiseShape) -> None:
        self._scans = data.training
        self._layout = data.training[0].layout
        self._settings = settings
        self._shape = shape
        self._own_loss = settings.own_loss()
        self.batch_size = settings.batch_size or _BATCH_SIZE
        voxels = sum(scan.target.size for scan in data.training)
        self.samples_per_epoch = voxels // (shape.slab * settings.patch**2) + 1
        # The noise is estimated as inference will do it, so that the network learns to allow for any bias.
        self._noises = [self._noise_of(scan) for scan in data.training if scan.layout is not Layout.CLEAN]
        self._blocks = [self._validation_block(scan) for scan in spread_over(data.validation, _VALIDATION_SCANS)]
        self.scored_cases = len(self._blocks)

    def _noise_of(self, scan: Scan) -> Noise:
        noisy = scan.target if scan.noisy is None else scan.noisy
        is_white = self._shape.noise == "white" or scan.has_coarse_pixels
        return noise_of(noisy, is_white).at_least(_LEAST_MEASURED_SIGMA)

    def batch(self, rng: np.random.Generator) -> Batch:
        if self._layout is not Layout.CLEAN:
            return stacked([self._measured_sample(rng) for _ in range(self.batch_size)])
        size = [side + 2 * MARGIN for side in self._patch_size]
        scans = [self._scans[index] for index in rng.integers(len(self._scans), size=self.batch_size)]
        patches = [draw_patch(scan, size, rng, may_skip_slices=True).cut_from(scan.target) for scan in scans]
        present = [present_slices(self._shape.slices, self._shape.slab, rng) for _ in scans]
        return {"clean": torch.from_numpy(np.stack(patches)), "present": torch.from_numpy(np.stack(present))}

    @property
    def _patch_size(self) -> tuple[int, int, int]:
        return self._shape.stack, self._settings.patch, self._settings.patch

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        # Clean patches are varied anew at each step. The others stay as they lie, since their noise has a direction.
        return repeat(self.batch(rng)) if self._layout is Layout.CLEAN else super().batches(rng)

    def _measured_sample(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw a patch, its noisy partner if it has one, and what is estimated of the noise there."""
        index = rng.integers(len(self._scans))
        scan = self._scans[index]
        noise = self._noises[index]
        patch = draw_patch(scan, self._patch_size, rng)
        sample = {
            "target": patch.cut_from(scan.target),
            "present": present_slices(self._shape.slices, self._shape.slab, rng),
            "level": patch.oriented(noise.level_in(patch.region)),
            "correlation": noise.correlation[list(patch.axes)],
        }
        if scan.noisy is None:
            return sample
        if self._layout is Layout.REPEATS and rng.random() < 0.5:
            return sample | {"noisy": sample["target"], "target": patch.cut_from(scan.noisy)}
        return sample | {"noisy": patch.cut_from(scan.noisy)}

    def losses(self, network: AnyDenoiser, batch: Batch, step: int) -> Losses:
        """Compute the error on the slab, and the part of it that is lost contrast of lesions.

        The miss is divided by sigma, so that every noise level counts alike.
        """
        with in_float32(batch["present"]):
            if self._layout is Layout.CLEAN:
                lesson = simulated_lesson(batch, self._settings, self._shape)
            else:
                lesson = measured_lesson(batch, self._settings, self._layout)
        slab = self._shape.slab
        present = slab_of(batch["present"][..., None, None], slab)
        target = slab_of(lesson.target, slab)
        output = network(lesson.noisy, lesson.told_sigma, lesson.told_correlation)
        miss = present * (output - target) / lesson.sigma
        miss_before = present * (slab_of(lesson.noisy, slab) - target) / lesson.sigma
        error = miss.square().mean()
        gain = 10 * torch.log10(miss_before.square().mean() / error.detach())
        if self._own_loss:
            return Losses({"own": self._own_loss(present * output, present * target)}, {"gain": gain})
        if self._layout is Layout.PAIRS:
            return Losses({"error": error}, {"gain": gain})
        lost = lesion_loss(miss, present * slab_of(lesson.lesions, slab) / lesson.sigma)
        terms = {"error": error, "lesions": self._settings.lesion_weight * lost.error}
        return Losses(terms, {"gain": gain, "lesion_contrast": lost.contrast_kept})

    def validate(self, network: AnyDenoiser, tiler: Tiler) -> Validation:
        scores = []
        preview = []
        for block in self._blocks:
            output = assembled(denoised_tiles(network, block.noisy, _PEAK, block.noise, tiler), block.noisy.shape)
            loss = float(np.mean((output - block.target) ** 2)) / block.noise.sigma**2
            scores.append({"loss": loss, **image_scores(output, block.noisy, block.target, _PEAK)})
            preview.append(comparison(block.noisy, output, block.target, _PEAK))
        return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))

    def _validation_block(self, scan: Scan) -> _ValidationBlock:
        """Cut the block around a scan's centre of tissue. A clean scan gets noise within the trained range."""
        size = np.minimum(_VALIDATION_BLOCK, scan.target.shape)
        centre = np.median(scan.tissue, axis=0).astype(int)
        start = np.clip(centre - size // 2, 0, scan.target.shape - size)
        block = tuple(map(slice, start, start + size))
        target = scan.target[block].astype(np.float32)
        if scan.layout is Layout.CLEAN:
            sigma = min(max(TEST_NOISE, self._settings.noise_min / 100), self._settings.noise_max / 100)
            return _ValidationBlock(target, with_fixed_noise(target, sigma), Noise(sigma))
        noise = self._noise_of(scan).seen_from(start)
        if scan.noisy is None:
            return _recorrupted_block(target, noise)
        return _ValidationBlock(target, scan.noisy[block].astype(np.float32), noise)


def _recorrupted_block(voxels: Array, noise: Noise) -> _ValidationBlock:
    """Make an input and a target from a noisy block, which are the same every time."""
    white = torch.randn((1, *voxels.shape), generator=torch.Generator().manual_seed(0))
    level = torch.from_numpy(noise.level_in(tuple(slice(0, size) for size in voxels.shape)))
    more_noise = level * correlated(white, torch.tensor(noise.correlation[None]))[0]
    noisy, target = recorrupted(torch.from_numpy(voxels), more_noise)
    return _ValidationBlock(target.numpy(), noisy.numpy(), replace(noise, sigma=RECORRUPTED_LEVEL * noise.sigma))
