"""Training the denoiser on measurements, and validating it on measured lines that it is not shown."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.events import PictureRow
from mrigui.engine.recipe import Batch, Losses, Recipe, Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.diffuser import Diffuser
from mrigui.physics.encoding import Encoding
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.physics.masks import outer_part
from mrigui.tasks.common import log_uniform, slice_picture
from mrigui.tasks.diffusion.denoising import SIGMA_MAX, SIGMA_MIN, State, denoised
from mrigui.tasks.diffusion.gsure import gsure_terms, topped_up
from mrigui.tasks.diffusion.measurements import Measurement, Measurements, by_mask_shape
from mrigui.tasks.diffusion.sampling import sample
from mrigui.tasks.diffusion.settings import DiffusionInference, DiffusionTraining
from mrigui.tasks.kspace.drawing import strip_of
from mrigui.tasks.kspace.problem import Problem

_BATCH_SIZE, _SAMPLES_PER_PROBE = 4, 4
_UNGUIDED_EVERY = 5
_GUIDED_SIGMAS = (0.02, 0.3)
_BLIND_SHARE = 0.5
_NOISIER_SHARE, _MOST_NOISIER = 0.2, 5.0
_PREVIEW_SIGMA, _PREVIEW_ROWS = 0.15, 2


def _noise_levels(sigma_0: float, rng: np.random.Generator) -> dict[str, float]:
    blind, noisier = rng.random() < _BLIND_SHARE, rng.random() < _NOISIER_SHARE
    return {
        "sigma_0": sigma_0,
        "sigma": log_uniform((max(sigma_0, SIGMA_MIN), SIGMA_MAX), rng),
        "guided_sigma": SIGMA_MAX if blind else max(sigma_0, log_uniform(_GUIDED_SIGMAS, rng)),
        "guide_noise": sigma_0 * (log_uniform((1, _MOST_NOISIER), rng) if noisier else 1),
    }


class DiffusionRecipe(Recipe[Diffuser]):
    def __init__(self, data: Measurements, settings: DiffusionTraining) -> None:
        self._data, self._settings, self._groups = data, settings, by_mask_shape(data.training)
        self.batch_size = settings.batch_size or _BATCH_SIZE
        self.samples_per_epoch = len(data.training)

    def batch(self, rng: np.random.Generator) -> Batch:
        return next(self.batches(rng))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Other strips of the same slices, at other noise levels and with other lines withheld."""
        group, expected = self._groups[self._data.training[rng.integers(len(self._data.training))].mask.shape]
        # Under a mask of points a sample is a whole slice, which is as much work as a batch of strips.
        count = self.batch_size if len(expected) == 1 else max(1, self.batch_size // _BATCH_SIZE)
        chosen = [group[index] for index in rng.integers(len(group), size=count)]
        length = min(self._settings.strip, *(each.shape[0] for each in chosen))
        for samples in zip(*(self._samples(each, length, rng) for each in chosen), strict=True):
            batch = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
            yield batch | {"weights": batch["mask"] / torch.from_numpy(expected).clamp(min=1 / len(group))}

    def _samples(self, measurement: Measurement, length: int, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        mask, outer = measurement.mask, outer_part(measurement.mask)
        problem = Problem.of(torch.from_numpy(measurement.kspace)[None], mask, 1)
        zero_filled, sigma_0 = problem.zero_filled[0], max(measurement.noise / float(problem.scale), 1e-4)
        clean = None if measurement.clean is None else to_image(torch.tensor(measurement.clean)) / problem.scale[0]
        while True:
            rows = strip_of(zero_filled, length, rng) if len(mask) == 1 else slice(None)
            withheld = outer & (rng.random(mask.shape) < self._settings.hidden_share)
            tensors = {name: torch.full((1, 1), level) for name, level in _noise_levels(sigma_0, rng).items()}
            tensors |= {"mask": torch.from_numpy(mask).float(), "withheld": torch.from_numpy(withheld).float()}
            tensors |= {"measured": to_kspace(problem.aliased[0, 0, rows]), "phase": problem.encoding.maps[0, 0, rows]}
            yield tensors if clean is None else tensors | {"clean": to_kspace(clean[rows])}

    def losses(self, network: Diffuser, batch: Batch, step: int) -> Losses:
        """A guided step gives the denoiser what it has when it reconstructs: clean lines beside a noisy state."""
        settings, mask, sigma_0, phase = self._settings, batch["mask"], batch["sigma_0"], batch["phase"]
        guided = settings.is_guided and step % _UNGUIDED_EVERY > 0
        sigma = batch["guided_sigma" if guided else "sigma"]
        guide = mask - batch["withheld"] if settings.loss == "hidden-lines" else mask
        in_state = (mask - guide if guided else guide) if settings.loss != "oracle" else torch.ones_like(mask)
        levels = torch.where(guide > 0, batch["guide_noise"], sigma) if guided else sigma
        noised = topped_up(batch["measured"], mask, sigma_0, levels)
        # The loss is relative to the error that is usual at this noise, so that no level outweighs the rest.
        best = batch["guide_noise"] if guided else sigma
        scale = 1 / (2e-3 + 0.1 * best / (best + 3))

        def estimate(kspace: Tensor, state: Tensor | None = None) -> Tensor:
            part = slice(len(kspace))
            encoding = Encoding(phase[part, None], guide[part, None])
            problem = (
                Problem(to_image(guide[part] * kspace)[:, None], encoding, best[part], best[part]) if guided else None
            )
            given = State(kspace if state is None else state, sigma[part], in_state[part], phase[part])
            return to_kspace(phase[part] * denoised(network, given, problem))

        if settings.loss == "oracle":
            state = topped_up(batch["clean"], in_state, torch.zeros_like(sigma), sigma)
            return Losses({"error": (scale * power(estimate(noised, state) - batch["clean"])).mean()})
        probed = -(-len(noised) // _SAMPLES_PER_PROBE)
        error, divergence = gsure_terms(estimate, noised, batch["measured"], scale * batch["weights"], sigma_0, probed)
        return Losses({"error": error, "divergence": settings.divergence_weight * divergence})

    def validate(self, network: Diffuser, tiler: Tiler) -> Validation:
        scores, preview, rng = [], list[PictureRow](), np.random.default_rng(0)
        sampling = DiffusionInference(samples=1, steps=1 if self._settings.is_guided else 8)
        for measurement in self._data.validation:
            tiler.control.check()
            kspace, mask = torch.from_numpy(measurement.kspace).to(tiler.device), measurement.mask
            held_out = outer_part(mask) & (rng.random(mask.shape) < self._settings.hidden_share)
            where, shown = torch.from_numpy(held_out).to(tiler.device), mask & ~held_out
            problem = Problem.of((kspace * ~where)[None], shown, 1)
            *_, image = sample(network, self._settings.is_guided, problem, measurement.shape, sampling)
            truth = kspace / problem.scale
            error, energy = (
                float((where * power(each)).sum()) + 1e-12
                for each in (to_kspace(problem.encoding.spread(image)[:, 0]) - truth, truth)
            )
            scores.append({"loss": error / energy, "held_out": 10 * math.log10(energy / error)})
            if len(preview) < _PREVIEW_ROWS:
                sigma, sampled = torch.full_like(problem.noise, _PREVIEW_SIGMA), problem.encoding.mask[0]
                noised = topped_up(truth, sampled, problem.noise, sigma)
                cleaned = denoised(network, State(noised, sigma, sampled, problem.encoding.maps[0]), None)
                images = {
                    "Measured": problem.zero_filled,
                    "Noised": to_image(noised),
                    "Denoised": cleaned,
                    "Reconstructed": image,
                }
                preview.append({title: slice_picture(each[0].abs().cpu().numpy()) for title, each in images.items()})
        return Validation(mean_scores(scores), tuple(preview))
