"""The error bar: how far a reconstruction is expected to be from the true image, pixel by pixel."""

from typing import NamedTuple

import torch
from torch import Tensor

from mrigui.networks.diffuser import Diffuser, ErrorBar, Trace
from mrigui.physics.fourier import power
from mrigui.tasks.diffusion.denoising import blind_state, local_mean, traced
from mrigui.tasks.kspace.problem import Problem

# A scan's power falls about as 1 / (frequency + this)², with the frequency in cycles a pixel.
_KNEE = 0.02
_MISFIT_GAIN = 10
# Simulated scans are never much harder than real ones. A calibration that says so has had too few kinds of mask.
_LEAST_LOG_CALIBRATION = -0.3


class FirstEstimate(NamedTuple):
    """The mean of all images that fit the measurements, and their spread. Each part is (1, row, column)."""

    images: Tensor
    magnitude: Tensor
    variance: Tensor

    def error_of(self, magnitude: Tensor) -> Tensor:
        """The root mean square error of another estimate: sqrt(variance + its squared distance from this one)."""
        return (self.variance + local_mean((magnitude - self.magnitude).square())).sqrt()


def first_estimate(network: Diffuser, problem: Problem) -> FirstEstimate:
    """What a network with an error bar makes of the measurements alone."""
    assert network.error_bar is not None
    trace = traced(network, blind_state(problem), problem)
    log_calibration = network.error_bar.log_calibration.clamp(min=_LEAST_LOG_CALIBRATION)
    variance = (log_variance(network.error_bar, trace, problem) + log_calibration).exp()
    return FirstEstimate(trace.images, problem.magnitude(trace.images), variance)


def log_variance(error_bar: ErrorBar, trace: Trace, problem: Problem) -> Tensor:
    """The logarithm of each pixel's expected squared error before calibration, as (batch, row, column)."""
    predicted: Tensor = error_bar(trace, _clues(trace, problem), _conditions(problem))
    return predicted


@torch.no_grad()
def _clues(trace: Trace, problem: Problem) -> Tensor:
    """Local energies that tend to grow with the error, as (batch, row, column, clue).

    A small network is slow to learn squares and logarithms by itself, and ranks errors far better when given these.
    """
    values = trace.images.real
    filled_in = power(trace.images - trace.start)
    misfit = power(problem.measured - problem.encoding.normal(trace.images))
    energies = [filled_in, _MISFIT_GAIN * misfit, trace.images.imag.square()]
    for axis in (1, 2):
        previous = values.roll(1, axis)
        following = values.roll(-1, axis)
        energies.append((following - previous).square())
        energies.append((following + previous - 2 * values).square())
    clues = [local_mean(energy) for energy in energies]
    # Aliasing spreads an error along its whole row.
    clues.append(filled_in.mean(2, keepdim=True).expand_as(values))
    return torch.stack(clues, -1)


def _conditions(problem: Problem) -> Tensor:
    """What the error bar is told about the acquisition, as (batch, 4) numbers of a size near 1."""
    mask = problem.encoding.mask[:, 0]
    rows, columns = problem.aliased.shape[2:]
    down = (torch.arange(rows, device=mask.device) - rows // 2) / rows
    across = (torch.arange(columns, device=mask.device) - columns // 2) / columns
    usual_power = (torch.hypot(down[:, None], across) + _KNEE) ** -2
    missing_power = ((1 - mask) * usual_power).sum((1, 2)) / usual_power.sum()
    log_noise = (problem.noise.flatten() / 0.01).log() / 2
    has_coils = torch.full_like(log_noise, problem.coils > 1)
    return torch.stack((log_noise, 2 - 6 * mask.mean((1, 2)), 6 * missing_power - 2.5, has_coils), 1)
