"""The unrolled network and compressed sensing, on one slice."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from mrigui.networks.unrolled import Unrolled
from mrigui.physics import wavelets
from mrigui.physics.fourier import power
from mrigui.tasks.kspace.predictor import OUTPUT, Method
from mrigui.tasks.kspace.problem import Problem

_LEVELS = 2
_PENALTY_PER_NOISE = 0.15
_THRESHOLD = 0.02
_CG_STEPS, _LEAST_CG_STEPS = 2, 12


def unrolled(network: Unrolled, problem: Problem, iterations: int) -> Tensor:
    """The complex image."""
    noise, mask = problem.noise.flatten(), problem.encoding.mask
    conditions = (
        (noise / 0.01).log() / 2,
        (3.5 * mask.mean((1, 2, 3))).log(),
        torch.full_like(noise, min(1.0, math.log2(problem.coils) / 3)),
        torch.full_like(noise, mask.shape[2] > 1),
    )
    consistent = partial(problem.consistent, iterations=iterations)
    images: Tensor = network(problem.measured, consistent, problem.noise, torch.stack(conditions, 1))
    return images


class UnrolledMethod(Method):
    network: Unrolled

    def __init__(self, network: Unrolled, iterations: int) -> None:
        # Training cuts conjugate gradients short to save time. On a clean scan they pay to be run further.
        self.network, self._iterations = network, max(iterations, _LEAST_CG_STEPS)

    def solve(self, problem: Problem) -> Iterator[tuple[Mapping[str, Tensor], float]]:
        yield {OUTPUT: problem.magnitude(unrolled(self.network, problem, self._iterations))}, 1.0


class CompressedSensing(Method):
    """Minimises |A x - y|² / 2 + penalty |W x|_1 by ADMM, with W the details of an undecimated Haar transform."""

    def __init__(self, penalty: float | None, iterations: int) -> None:
        self._penalty, self._iterations = penalty, iterations

    def solve(self, problem: Problem) -> Iterator[tuple[Mapping[str, Tensor], float]]:
        penalty = self._penalty or _PENALTY_PER_NOISE * float(problem.noise)
        weight, images = penalty / _THRESHOLD, problem.measured * problem.support
        encoding, measured = replace(problem.encoding, maps=problem.encoding.maps * problem.support), images
        levels = [0.5 ** (band // 3) for band in range(3 * _LEVELS)]
        thresholds = _THRESHOLD * images.real.new_tensor([*levels, 0]).view(-1, 1, 1, 1)
        duals = images.new_zeros((len(thresholds), *images.shape))
        for _ in range(self._iterations):
            bands = wavelets.analysis(images, _LEVELS) + duals
            duals = bands * (thresholds * (power(bands) + 1e-20).rsqrt()).clamp_(max=1)
            prior = wavelets.synthesis(bands - 2 * duals)
            images = encoding.nearest_consistent(measured, prior, weight, _CG_STEPS, images)
        yield {OUTPUT: problem.magnitude(images)}, 1.0
