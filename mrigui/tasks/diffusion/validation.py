"""Validating the denoiser on measured lines that it is not shown, which needs no clean data."""

import math

import numpy as np
import torch
from torch import Tensor

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.events import PictureRow
from mrigui.engine.recipe import Validation
from mrigui.engine.tiled import Tiler
from mrigui.networks.diffuser import Diffuser
from mrigui.physics.fourier import power, to_image, to_kspace
from mrigui.physics.masks import outer_part
from mrigui.tasks.common import slice_picture
from mrigui.tasks.diffusion.denoising import State, denoised
from mrigui.tasks.diffusion.gsure import topped_up
from mrigui.tasks.diffusion.measurements import Measurement
from mrigui.tasks.diffusion.sampling import sample
from mrigui.tasks.diffusion.settings import DiffusionInference, DiffusionTraining
from mrigui.tasks.kspace.problem import Problem

_GUIDED_STEPS = 1
_UNGUIDED_STEPS = 8
_PREVIEW_SIGMA = 0.15
_PREVIEW_ROWS = 2
_TINY = 1e-12


def validate_on_held_out_lines(
    network: Diffuser, measurements: list[Measurement], settings: DiffusionTraining, tiler: Tiler
) -> Validation:
    """Reconstruct each measurement without some of its outer lines, and score the result on those.

    With H the held-out lines, y the measurements and k the result's k-space, the loss is |H (k - y)|² / |H y|².
    `held_out` is its inverse in dB: the gain over leaving those lines zero.
    """
    rng = np.random.default_rng(0)
    sampling = DiffusionInference(samples=1, steps=_GUIDED_STEPS if settings.is_guided else _UNGUIDED_STEPS)
    scores = []
    preview: list[PictureRow] = []
    for measurement in measurements:
        tiler.control.check()
        kspace = torch.from_numpy(measurement.kspace).to(tiler.device)
        mask = measurement.mask
        held_out_mask = outer_part(mask) & (rng.random(mask.shape) < settings.hidden_share)
        held_out = torch.from_numpy(held_out_mask).to(tiler.device)
        problem = Problem.of((kspace * ~held_out)[None], mask & ~held_out_mask, virtual_coils=1)
        *_, image = sample(network, settings.is_guided, problem, measurement.shape, sampling)

        measured = kspace / problem.scale
        predicted = to_kspace(problem.encoding.spread(image)[:, 0])
        error = _energy(predicted - measured, held_out)
        error_of_zeros = _energy(measured, held_out)
        scores.append({"loss": error / error_of_zeros, "held_out": 10 * math.log10(error_of_zeros / error)})
        if len(preview) < _PREVIEW_ROWS:
            preview.append(_pictures(network, problem, measured, image))
    return Validation(mean_scores(scores), tuple(preview))


def _energy(kspace: Tensor, where: Tensor) -> float:
    return float((where * power(kspace)).sum()) + _TINY


def _pictures(network: Diffuser, problem: Problem, measured: Tensor, reconstructed: Tensor) -> PictureRow:
    """One slice as it was measured, with noise added, after one step of denoising, and as it was reconstructed."""
    sigma = torch.full_like(problem.noise, _PREVIEW_SIGMA)
    mask = problem.encoding.mask[0]
    noised = topped_up(measured, mask, problem.noise, sigma)
    state = State(noised, sigma, mask, phase=problem.encoding.maps[0])
    images = {
        "Measured": problem.zero_filled,
        "Noised": to_image(noised),
        "Denoised": denoised(network, state, None),
        "Reconstructed": reconstructed,
    }
    return {title: slice_picture(image[0].abs().cpu().numpy()) for title, image in images.items()}
