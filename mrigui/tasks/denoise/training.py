"""Training the denoiser: the squared error, divided by sigma squared, so that every noise level counts alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation, stacked, turned
from mrigui.engine.tiled import Tiler, assembled
from mrigui.networks.denoiser import Denoiser
from mrigui.physics.noise import add_rician
from mrigui.scans.datasets.lesions import add_lesions
from mrigui.scans.voxels import Array
from mrigui.tasks.common import bent, spread_over
from mrigui.tasks.denoise.data import DenoiseData, Scan
from mrigui.tasks.denoise.patches import draw_patch, present_slices
from mrigui.tasks.denoise.predictor import denoised_tiles, noise_level
from mrigui.tasks.denoise.scoring import comparison, image_scores, with_fixed_noise
from mrigui.tasks.denoise.settings import TEST_NOISE, DenoiseTraining

_BATCH_SIZE = 8
_BRIGHTNESS_RANGE = (0.7, 1.3)
_MASKED_SHARE = 0.15
"""The share of patches whose air is zeroed, noise and all, as is done to many scans after they are measured."""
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
    sigma: float


class DenoiseRecipe(Recipe[Denoiser]):
    """Trains on pairs of noisy and clean patches, or on clean patches to which noise is added on the device."""

    def __init__(self, data: DenoiseData, settings: DenoiseTraining, slices: int) -> None:
        self._scans = data.training
        self._settings = settings
        self._slices = slices
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(scan.clean.size for scan in data.training) // settings.patch**2 + 1
        self._pair_sigmas = [_sigma_of(scan.noisy) for scan in data.training if scan.noisy is not None]
        self._blocks = [_validation_block(scan, settings) for scan in spread_over(data.validation, _VALIDATION_SCANS)]
        self.scored_cases = len(self._blocks)

    def batch(self, rng: np.random.Generator) -> Batch:
        return stacked([self._sample(rng) for _ in range(self.batch_size)])

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return turned(self.batch(rng), "clean", "noisy", "kept")

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw a `clean` patch and a `sigma`, and either the `noisy` patch or which voxels are `kept` of one."""
        settings = self._settings
        index = rng.integers(len(self._scans))
        patch = draw_patch(self._scans[index], self._slices, settings.patch, rng)
        brightness = rng.uniform(*_BRIGHTNESS_RANGE)
        present = present_slices(self._slices, rng)[:, None, None]
        if self._pair_sigmas:
            sigma = np.full((1, 1, 1), brightness * self._pair_sigmas[index])
            return {"clean": brightness * patch[0], "noisy": brightness * patch[1] * present, "sigma": sigma}
        clean = brightness * bent(patch[0], rng)
        if rng.random() < settings.lesion_share:
            add_lesions(clean, rng)
        sigma = rng.uniform(settings.noise_min, settings.noise_max, (1, 1, 1)) / 100
        keeps_its_air = rng.random() > _MASKED_SHARE
        return {"clean": clean, "kept": present & ((clean > 0) | keeps_its_air), "sigma": sigma}

    def losses(self, network: Denoiser, batch: Batch, step: int) -> Losses:
        """Compute the error on the middle slice, and report its gain over the noisy slice in dB.

            error = mean(((network(noisy, sigma) - clean) / sigma)^2)
            gain  = 10 log10(mean(((noisy - clean) / sigma)^2) / error)

        The patches are (batch, slices, rows, columns), and sigma is (batch, 1, 1, 1).
        """
        clean = batch["clean"]
        sigma = batch["sigma"]
        noisy = batch["noisy"] if "noisy" in batch else add_rician(clean, sigma) * batch["kept"]
        clean_middle = clean.narrow(1, self._slices // 2, 1)
        noisy_middle = noisy.narrow(1, self._slices // 2, 1)
        error = ((network(noisy, sigma) - clean_middle) / sigma).square().mean()
        error_before = ((noisy_middle - clean_middle) / sigma).square().mean()
        gain = 10 * torch.log10(error_before / error.detach())
        return Losses({"error": error}, {"gain": gain})

    def validate(self, network: Denoiser, tiler: Tiler) -> Validation:
        scores = []
        preview = []
        for block in self._blocks:
            output = assembled(denoised_tiles(network, block.noisy, _PEAK, block.sigma, tiler), block.noisy.shape)
            loss = float(np.mean((output - block.clean) ** 2)) / block.sigma**2
            scores.append({"loss": loss, **image_scores(output, block.noisy, block.clean, _PEAK)})
            preview.append(comparison(block.noisy, output, block.clean, _PEAK))
        return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))


def _sigma_of(noisy: Array) -> float:
    """The noise level to tell the network for a noisy scan of a pair.

    It is the estimate that inference will make, not the true level, so that the network learns to allow for its bias.
    """
    return max(noise_level(noisy), _LEAST_PAIR_SIGMA)


def _validation_block(scan: Scan, settings: DenoiseTraining) -> _ValidationBlock:
    """Cut the block around a scan's centre of tissue. With no noisy partner, it gets noise within the trained range."""
    size = np.array(_VALIDATION_BLOCK)
    centre = np.median(scan.tissue, axis=0).astype(int)
    start = np.clip(centre - size // 2, 0, np.maximum(scan.clean.shape - size, 0))
    block = tuple(map(slice, start, start + size))
    clean = scan.clean[block].astype(np.float32)
    if scan.noisy is not None:
        return _ValidationBlock(clean, scan.noisy[block].astype(np.float32), _sigma_of(scan.noisy))
    sigma = min(max(TEST_NOISE, settings.noise_min / 100), settings.noise_max / 100)
    return _ValidationBlock(clean, with_fixed_noise(clean, sigma), sigma)
