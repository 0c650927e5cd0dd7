"""Training the denoiser: the squared error, divided by sigma squared, so that every noise level counts alike."""

from collections.abc import Iterator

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
from mrigui.tasks.denoise.scoring import comparison, image_scores
from mrigui.tasks.denoise.settings import TEST_NOISE, DenoiseTraining

_BATCH_SIZE = 8
_MASKED_SHARE = 0.15
_LEAST_PAIR_SIGMA = 0.005
_VALIDATION_SCANS = 8
_VALIDATION_BLOCK = (12, 192, 192)
_PREVIEW_ROWS = 3


class DenoiseRecipe(Recipe[Denoiser]):
    def __init__(self, data: DenoiseData, settings: DenoiseTraining, slices: int) -> None:
        self._scans, self._settings, self._slices = data.training, settings, slices
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = sum(scan.clean.size for scan in data.training) // settings.patch**2 + 1
        self._pair_sigmas = [_sigma_of(scan.noisy) for scan in data.training if scan.noisy is not None]
        self._blocks = [_validation_block(scan, settings) for scan in spread_over(data.validation, _VALIDATION_SCANS)]

    def batch(self, rng: np.random.Generator) -> Batch:
        return stacked([self._sample(rng) for _ in range(self.batch_size)])

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        return turned(self.batch(rng), "clean", "noisy", "kept")

    def _sample(self, rng: np.random.Generator) -> dict[str, Array]:
        settings, index = self._settings, rng.integers(len(self._scans))
        patch, gain = draw_patch(self._scans[index], self._slices, settings.patch, rng), rng.uniform(0.7, 1.3)
        present = present_slices(self._slices, rng)[:, None, None]
        if self._pair_sigmas:
            sigma = np.full((1, 1, 1), gain * self._pair_sigmas[index])
            return {"clean": gain * patch[0], "noisy": gain * patch[1] * present, "sigma": sigma}
        clean = gain * bent(patch[0], rng)
        if rng.random() < settings.lesion_share:
            add_lesions(clean, rng)
        sigma = rng.uniform(settings.noise_min, settings.noise_max, (1, 1, 1)) / 100
        # Many scans had their air zeroed after they were measured, noise and all.
        return {"clean": clean, "kept": present & ((clean > 0) | (rng.random() > _MASKED_SHARE)), "sigma": sigma}

    def losses(self, network: Denoiser, batch: Batch, step: int) -> Losses:
        clean, sigma = batch["clean"], batch["sigma"]
        noisy = batch["noisy"] if "noisy" in batch else add_rician(clean, sigma) * batch["kept"]
        target, before = (stack.narrow(1, self._slices // 2, 1) for stack in (clean, noisy))
        error = ((network(noisy, sigma) - target) / sigma).square().mean()
        gain = 10 * torch.log10(((before - target) / sigma).square().mean() / error.detach())
        return Losses({"error": error}, {"gain": gain})

    def validate(self, network: Denoiser, tiler: Tiler) -> Validation:
        scores, preview = [], []
        for clean, noisy, sigma in self._blocks:
            output = assembled(denoised_tiles(network, noisy, 1.0, sigma, tiler), noisy.shape)
            loss = float(np.mean((output - clean) ** 2)) / sigma**2
            scores.append({"loss": loss, **image_scores(output, noisy, clean, 1.0)})
            preview.append(comparison(noisy, output, clean, 1.0))
        return Validation(mean_scores(scores), tuple(preview[:_PREVIEW_ROWS]))


def _sigma_of(noisy: Array) -> float:
    """The estimate that inference will make, not the true level, so that the network learns to allow for its bias."""
    return max(noise_level(noisy), _LEAST_PAIR_SIGMA)


def _validation_block(scan: Scan, settings: DenoiseTraining) -> tuple[Array, Array, float]:
    """Clean, noisy and sigma, for the block around the scan's centre of tissue."""
    size = np.array(_VALIDATION_BLOCK)
    start = np.clip(np.median(scan.tissue, axis=0).astype(int) - size // 2, 0, np.maximum(scan.clean.shape - size, 0))
    block = tuple(map(slice, start, start + size))
    clean = scan.clean[block].astype(np.float32)
    if scan.noisy is not None:
        return clean, scan.noisy[block].astype(np.float32), _sigma_of(scan.noisy)
    sigma = min(max(TEST_NOISE, settings.noise_min / 100), settings.noise_max / 100)
    return clean, add_rician(torch.from_numpy(clean), sigma, torch.Generator().manual_seed(0)).numpy(), sigma
