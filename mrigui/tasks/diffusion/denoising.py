"""Running the denoiser: telling it how noisy its evidence is, and weighing that evidence against its priors.

Sigmas are deviations of each real component, on a scale where the image peaks near 1.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.diffuser import Diffuser, PriorError, Trace
from mrigui.physics.fourier import to_image, to_kspace
from mrigui.tasks.kspace.problem import Problem

# The ends of the usual schedule of 1,000 steps (Ho et al. 2020), where sigma² = (1 - alpha_bar) / alpha_bar.
_ALPHA_BARS = np.cumprod(1 - np.linspace(1e-4, 0.02, 1000))
SIGMA_MIN = math.sqrt((1 - _ALPHA_BARS[0]) / _ALPHA_BARS[0])
SIGMA_MAX = math.sqrt((1 - _ALPHA_BARS[-1]) / _ALPHA_BARS[-1])
TRAINED_SIGMAS = (0.02, 0.3)
"""The range of the state's noise in training, where the denoiser has measurements too."""
_MIDDLING_SIGMA = 0.1
_CG_STEPS = 3
_DOUBTFUL_DETAIL = 0.05


@dataclass(frozen=True)
class State:
    """Where the diffusion stands: kspace = mask F (phase x) + noise of `sigma`, for a clean image x."""

    kspace: Tensor
    """(batch, row, column)."""
    sigma: Tensor
    """(batch, 1, 1)."""
    mask: Tensor | float = 1.0
    """Where it holds anything but noise."""
    phase: Tensor | float = 1.0
    is_blind: bool = False
    """Whether it is known to be noise alone. Beside measurements it then needs no weighing, which saves time."""


def denoised(network: Diffuser, state: State, measured: Problem | None) -> Tensor:
    """The estimate of the clean complex images, as (batch, row, column), from the state and any measurements."""
    return traced(network, state, measured).images


def traced(network: Diffuser, state: State, measured: Problem | None) -> Trace:
    """Run the denoiser on the state and any measurements. A sample whose mask is empty counts as having none.

    After each cascade, the prior is weighed against the state as in a Wiener filter, frequency by frequency. With e
    the error that the network expects of its prior at a frequency:

        x = prior + F^H [mask e² / (e² + sigma²) (state - F prior)]

    If there are measurements, that correction counts only where the prior has fine detail, and x is then made
    consistent with them.
    """
    log_frequency = _log_frequency(state.kspace)
    is_unguided = torch.ones_like(state.sigma)
    if measured is not None:
        is_unguided = is_unguided - measured.encoding.mask.amax((2, 3), keepdim=True)[:, 0]

    def correction(prior: Tensor, error: PriorError) -> Tensor:
        log_error = error.log_level - error.slope * log_frequency
        trust = state.mask * torch.sigmoid(2 * (log_error - state.sigma.log()))
        return to_image(trust * (state.kspace - to_kspace(state.phase * prior))) / state.phase

    def update(prior: Tensor, error: PriorError) -> Tensor:
        if measured is None:
            return prior + correction(prior, error)
        images = prior
        if not state.is_blind:
            images = prior + torch.maximum(_doubt(prior.real.detach()), is_unguided) * correction(prior, error)
        weight = (measured.noise / error.log_on_measured.exp()).square()
        return measured.consistent(images, weight, _CG_STEPS)

    trace: Trace = network(torch.zeros_like(state.kspace), update, _conditions(state, measured, is_unguided.flatten()))
    return trace


def blind_state(problem: Problem) -> State:
    """The state at the start of sampling, which says nothing about the image."""
    return State(torch.zeros_like(problem.measured), torch.full_like(problem.noise, SIGMA_MAX), is_blind=True)


def _log_frequency(kspace: Tensor) -> Tensor:
    """The logarithm of each sample's frequency, as (row, column). It is near zero halfway to the edge."""
    down = torch.fft.fftshift(torch.fft.fftfreq(kspace.shape[1], device=kspace.device))
    across = torch.fft.fftshift(torch.fft.fftfreq(kspace.shape[2], device=kspace.device))
    # The offset keeps it finite at zero frequency.
    return (4 * torch.hypot(down[:, None], across) + 0.02).log()


def _conditions(state: State, measured: Problem | None, is_unguided: Tensor) -> Tensor:
    """What the network is told about its evidence, as (batch, 4) numbers of a size near 1."""
    sigma = state.sigma.flatten()
    # The noise of the cleanest evidence that there is.
    lowest = sigma
    if measured is not None:
        lowest = torch.where(is_unguided > 0, sigma, measured.noise.flatten().clamp(min=SIGMA_MIN / 2))
    log_lowest = (lowest / SIGMA_MIN).log() / 4
    bounded_sigma = 2 * sigma.square() / (sigma.square() + _MIDDLING_SIGMA**2) - 1
    bounded_lowest = 2 * lowest / (lowest + _MIDDLING_SIGMA)
    return torch.stack((is_unguided, log_lowest, bounded_sigma, bounded_lowest), 1)


def _doubt(images: Tensor) -> Tensor:
    """How doubtful each pixel is: from 0 where an image is flat to 1 where it has fine detail.

    It is fixed, as in a local Wiener filter. A few withheld lines tell how large the error is, but too little about
    where it lies for that to be learnt.
    """
    energy = local_mean((images - local_mean(images)).square())
    return energy / (energy + _DOUBTFUL_DETAIL**2)


def local_mean(images: Tensor) -> Tensor:
    """The mean of each pixel's 3 × 3 square, as far as that lies in the image."""
    if not images.is_cpu:
        return functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return _local_sum(images) / _local_sum(torch.ones_like(images[:1]))


def _local_sum(images: Tensor) -> Tensor:
    """The sum over each pixel's 3 × 3 square. On a CPU, shifted sums are several times faster than pooling."""
    padded = functional.pad(images, (1, 1, 1, 1))
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return down[..., :-2] + down[..., 1:-1] + down[..., 2:]
