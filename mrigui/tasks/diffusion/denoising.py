"""Giving the denoiser its evidence. Sigmas are per real component, on a scale where the image peaks near 1."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.diffuser import Diffuser
from mrigui.physics.fourier import to_image, to_kspace
from mrigui.tasks.kspace.problem import Problem

# The ends of the usual schedule of 1,000 steps, where sigma² = (1 - abar) / abar.
_ABAR = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
SIGMA_MIN, SIGMA_MAX = (math.sqrt((1 - abar) / abar) for abar in _ABAR[[0, -1]])
_CG_STEPS = 3
_DOUBTFUL_DETAIL = 0.05


@dataclass(frozen=True)
class State:
    """The diffusion's noisy k-space, (batch, row, column), of the image times `phase`."""

    kspace: Tensor
    sigma: Tensor
    mask: Tensor | float = 1.0
    """Where it holds anything but noise."""
    phase: Tensor | float = 1.0


def denoised(network: Diffuser, state: State, measured: Problem | None) -> Tensor:
    """The estimate of the clean image. Each update weighs the prior against the state, then the measurements."""
    rows, columns = (
        torch.fft.fftshift(torch.fft.fftfreq(side, device=state.sigma.device)) for side in state.kspace.shape[1:]
    )
    log_frequency = (4 * torch.hypot(rows[:, None], columns) + 0.02).log()

    def update(prior: Tensor, errors: Tensor) -> Tensor:
        trust = state.mask * torch.sigmoid(2 * (errors[0] - errors[1] * log_frequency - state.sigma.log()))
        news = to_image(trust * (state.kspace - to_kspace(state.phase * prior))) / state.phase
        if measured is None:
            return prior + news
        image = prior + _doubt(prior.real.detach()) * news
        return measured.consistent(image, (measured.noise / errors[2].exp()).square(), _CG_STEPS)

    sigma = state.sigma.flatten()
    best = sigma if measured is None else measured.noise.flatten().clamp(min=SIGMA_MIN / 2).expand_as(sigma)
    conditions = (
        torch.full_like(sigma, measured is None),
        (best / SIGMA_MIN).log() / 4,
        2 * sigma.square() / (sigma.square() + 0.1**2) - 1,
        2 * best / (best + 0.1),
    )
    image: Tensor = network(torch.zeros_like(state.kspace), update, torch.stack(conditions, 1))
    return image


def _doubt(images: Tensor) -> Tensor:
    """From 0 where an image is flat to 1 where it has fine detail, as in a local Wiener filter.

    A few withheld lines tell how large the error is, but too little about where it lies for that to be learnt.
    """
    energy = local_mean((images - local_mean(images)).square())
    return energy / (energy + _DOUBTFUL_DETAIL**2)


def local_mean(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
