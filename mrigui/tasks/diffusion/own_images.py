"""Learning from the denoiser's own images of the measured slices, whose errors are known at every pixel.

This is equivariant imaging (Chen, Tachella and Davies 2021). An image is turned before it is scanned again, so detail
that was measured along the readout comes to lie across the lines.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from mrigui.networks.diffuser import Diffuser
from mrigui.physics.encoding import Encoding
from mrigui.physics.fields import Dice
from mrigui.physics.fourier import power, to_kspace
from mrigui.scans.measures.quality import ANATOMY
from mrigui.tasks.diffusion.denoising import SIGMA_MAX, SIGMA_MIN, TRAINED_SIGMAS, State, blind_state, denoised, traced
from mrigui.tasks.diffusion.error_bar import log_variance
from mrigui.tasks.diffusion.gsure import normal_like
from mrigui.tasks.diffusion.measurements import square_side
from mrigui.tasks.kspace.examples import Examples
from mrigui.tasks.kspace.problem import Problem

# The shares of strips whose state is noise alone, as at the first step of sampling, and that have no measurements.
_BLIND_SHARE = 0.7
_UNGUIDED_SHARE = 0.08
_AIR_WEIGHT = 0.3
_LEAST_ERROR = 1e-5
_TISSUE_LEVEL = 0.15
_AIR_AROUND_TISSUE = 0.1


def own_images(network: Diffuser, problem: Problem, count: int) -> dict[str, Tensor]:
    """The network's images of the problem, repeated to give the `slices` and `extents` of `count` magnitude scans."""
    with torch.no_grad():
        images = denoised(network, blind_state(problem), problem)
    # Autocast would keep its half-precision weights, which have no gradient, for the rest of the step.
    torch.clear_autocast_cache()
    # With its measured samples put back, an image cannot grow ever smoother as the network learns from it.
    magnitudes = problem.consistent(images, 0, 1).abs()

    _, rows, columns = magnitudes.shape
    side = square_side(max(rows, columns))
    top = (side - rows) // 2
    left = (side - columns) // 2
    squares = functional.pad(magnitudes, (left, side - columns - left, top, side - rows - top))
    slices = squares.repeat(math.ceil(count / len(squares)), 1, 1)[:count]

    tissue = (slices > _TISSUE_LEVEL).float()
    longer_share = torch.maximum(tissue.amax(1).mean(1), tissue.amax(2).mean(1))
    return {"slices": slices, "extents": (longer_share + _AIR_AROUND_TISSUE).clamp(0.5, 1).view(-1, 1, 1)}


def simulated_terms(network: Diffuser, examples: Examples, lesion_weight: float) -> dict[str, Tensor]:
    """The losses on simulated scans. With x the estimate, t the true image and v the error bar's variance:

        own images = mean over strips of log(1 + mean over pixels of w |x - t|² / 1e-5)
        error bar  = mean over pixels of ((|x| - |t|)² / v + log v) / 2, where the state is noise alone

    w is 1 in tissue, less in the air, and more in lesions. The logarithm makes all levels of noise count alike.
    """
    dice = Dice.for_each(examples.truth)
    is_guided = ~dice.chance(_UNGUIDED_SHARE)
    is_blind = is_guided & dice.chance(_BLIND_SHARE)
    sigma = torch.where(is_guided, dice.log_uniform(*TRAINED_SIGMAS), dice.log_uniform(SIGMA_MIN, SIGMA_MAX))
    sigma = torch.where(is_blind, SIGMA_MAX, sigma)
    state = State(to_kspace(examples.image) + sigma * normal_like(examples.image), sigma)
    full = examples.problem
    encoding = Encoding(full.encoding.maps, full.encoding.mask * is_guided[:, None])
    problem = replace(full, aliased=full.aliased * is_guided[:, None], encoding=encoding)
    trace = traced(network, state, problem)

    tissue_weights = torch.where(examples.truth > ANATOMY, 1, _AIR_WEIGHT)
    weights = tissue_weights + (lesion_weight - 1) * examples.lesions
    errors = (weights * power(trace.images - examples.image)).mean((1, 2))
    terms = {"own images": (errors / _LEAST_ERROR).log1p().mean()}
    if network.error_bar:
        # The floor keeps air that is exactly zero from drawing all of the attention.
        squared_errors = (problem.magnitude(trace.images.detach()) - examples.truth).square() + _LEAST_ERROR / 10
        predicted = log_variance(network.error_bar, trace, problem)
        surprise = (squared_errors * (-predicted).exp() + predicted - math.log(_LEAST_ERROR)) / 2
        terms["error bar"] = (is_blind * tissue_weights * surprise).mean()
    return terms
