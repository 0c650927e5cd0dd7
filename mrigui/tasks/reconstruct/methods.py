"""The unrolled network, on one slice."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mrigui.networks.steered import Answer, Steered
from mrigui.networks.unrolled import Unrolled
from mrigui.physics.fourier import power
from mrigui.tasks.kspace.predictor import OUTPUT, Estimate, Method
from mrigui.tasks.kspace.problem import Problem

Reconstructor = Steered | Unrolled

# The network's conditions are zero at this noise and acceleration.
_USUAL_NOISE = 0.01
_USUAL_ACCELERATION = 3.5
_LEAST_UNROLLED_CG_STEPS = 12
_ONE_COIL_CG_STEPS = 3
_CLEAN_NOISE = 0.005
_MOST_STEPS_GAINED = 2
# Gives the magnitude a finite gradient at zero.
_LEAST_ENERGY = 1e-8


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
        self._iterations = iterations

    def solve(self, problem: Problem) -> Iterator[Estimate]:
        yield Estimate({OUTPUT: magnitudes(self.network, problem, self._steps_for(problem))})

    def _steps_for(self, problem: Problem) -> int:
        """The conjugate gradient steps. Training cuts them short, and on a clean scan it pays to run them further."""
        if not isinstance(self.network, Steered):
            return max(self._iterations, _LEAST_UNROLLED_CG_STEPS)
        cleanness = _CLEAN_NOISE / float(problem.noise)
        return round(self._iterations * min(max(cleanness, 1), _MOST_STEPS_GAINED))
