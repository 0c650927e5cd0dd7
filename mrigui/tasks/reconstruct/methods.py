"""The unrolled network and compressed sensing, on one slice."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from mrigui.networks.steered import Answer, Steered
from mrigui.networks.unrolled import Unrolled
from mrigui.physics import wavelets
from mrigui.physics.fourier import power
from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method
from mrigui.tasks.kspace.problem import Problem

Reconstructor = Steered | Unrolled

# The network's conditions are zero at this noise and acceleration.
_USUAL_NOISE = 0.01
_USUAL_ACCELERATION = 3.5
_LEAST_UNROLLED_CG_STEPS = 12
_ONE_COIL_CG_STEPS = 3
# Gives the magnitude a finite gradient at zero.
_LEAST_ENERGY = 1e-8

_WAVELET_LEVELS = 2
# The best penalty grows a little faster than the noise.
_USUAL_PENALTY = 0.0015
_PENALTY_EXPONENT = 1.5
_FINEST_THRESHOLD = 0.06
# With fewer, a clean scan from many coils is left far from unfolded.
_ADMM_CG_STEPS = 8
_TINY = 1e-20


@dataclass(frozen=True)
class _Evidence:
    """A problem as a `Steered` network asks about it."""

    problem: Problem
    iterations: int

    def consistent(self, prior: Tensor, weight: Tensor, freedom: Tensor) -> Tensor:
        problem = self.problem
        iterations = self.iterations if problem.coils > 1 else min(self.iterations, _ONE_COIL_CG_STEPS)
        return problem.encoding.steered_consistent(problem.measured, prior, weight, freedom, iterations)

    def misfit(self, images: Tensor) -> Tensor:
        return power(self.problem.unexplained(images)).sum(1)


def magnitudes(network: Reconstructor, problem: Problem, iterations: int) -> Tensor:
    """The network's images, as (batch, row, column), with so many conjugate gradient steps a cascade."""
    if isinstance(network, Steered):
        answer: Answer = network(problem.measured, _Evidence(problem, iterations), problem.noise, _conditions(problem))
        energy = problem.energy(answer.images) + answer.missing_energy
    else:
        consistent = partial(problem.consistent, iterations=iterations)
        energy = problem.energy(network(problem.measured, consistent, problem.noise, _conditions(problem)))
    return (energy + _LEAST_ENERGY).sqrt()


def _conditions(problem: Problem) -> Tensor:
    """What the network is told about the acquisition, as (batch, 4) numbers of a size near 1."""
    noise = problem.noise.flatten()
    mask = problem.encoding.mask
    noisiness = (noise / _USUAL_NOISE).log() / 2
    share_measured = (_USUAL_ACCELERATION * mask.mean((1, 2, 3))).log()
    many_coils = torch.full_like(noise, min(1.0, math.log2(problem.coils) / 3))  # 0 for one coil, 1 from eight on
    is_points = torch.full_like(noise, mask.shape[2] > 1)
    return torch.stack((noisiness, share_measured, many_coils, is_points), 1)


class UnrolledMethod(Method):
    """Reconstructs with a trained unrolled network."""

    network: Reconstructor

    def __init__(self, network: Reconstructor, iterations: int) -> None:
        self.network = network
        # On a clean scan, a network that does not steer gains from more steps than it was trained with.
        self._iterations = iterations if isinstance(network, Steered) else max(iterations, _LEAST_UNROLLED_CG_STEPS)

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        yield Estimate({OUTPUT: magnitudes(self.network, problem, self._iterations)})


class CompressedSensing(Method):
    """Minimises |A x - y|² / 2 + penalty |W x|_1, with W the details of an undecimated Haar transform.

    This is the L1-wavelet reconstruction of Lustig et al. (2007), solved by ADMM. With u the scaled duals, one
    iteration is

        b = W x + u
        u = b, with its magnitude clipped to the threshold    (so b - u is b, soft-thresholded)
        x = argmin |A x - y|² + (penalty / threshold) |x - W^H (b - 2 u)|²
    """

    def __init__(self, penalty: float | None, iterations: int) -> None:
        """With no `penalty`, it follows each slice's noise."""
        self._penalty = penalty
        self._iterations = iterations

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        penalty = self._penalty or _USUAL_PENALTY * (float(problem.noise) / _USUAL_NOISE) ** _PENALTY_EXPONENT
        weight = penalty / _FINEST_THRESHOLD
        # Where the coils see no signal, none is looked for.
        encoding = replace(problem.encoding, maps=problem.encoding.maps * problem.support)
        measured = problem.measured * problem.support
        thresholds = _FINEST_THRESHOLD * measured.real.new_tensor(_threshold_shares()).view(-1, 1, 1, 1)

        images = measured
        duals = images.new_zeros((len(thresholds), *images.shape))
        for _ in range(self._iterations):
            bands = wavelets.analysis(images, _WAVELET_LEVELS) + duals
            duals = bands * (thresholds * (power(bands) + _TINY).rsqrt()).clamp_(max=1)
            prior = wavelets.synthesis(bands - 2 * duals)
            images = encoding.nearest_consistent(measured, prior, weight, _ADMM_CG_STEPS, start=images)
        yield Estimate({OUTPUT: problem.magnitude(images)})


def _threshold_shares() -> list[float]:
    """Each wavelet band's threshold, as a share of the finest. It halves with each level, and spares the last band."""
    shares = []
    for level in range(_WAVELET_LEVELS):
        shares += [0.5**level] * wavelets.DETAILS_PER_LEVEL
    return [*shares, 0.0]
